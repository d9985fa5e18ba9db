// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @access_of_a_barrier() {
  // expected-error @+1 {{stands before 'pl.barrier', which it cannot watch}}
  check.access
  pl.barrier pipe(all)
}

// -----

pl.kernel @after_nothing() {
  // expected-error @+1 {{stands after nothing, which it cannot watch}}
  check.after
  pl.barrier pipe(all)
}

// -----

pl.kernel @level_too_deep() {
  // expected-error @+1 {{has level 10, but it must be in [0, 9]}}
  check.trip level(10)
}
