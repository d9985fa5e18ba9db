// RUN: pypto-opt %s --split-input-file --verify-diagnostics --pl-promote-cells

pl.kernel @exit_not_structured() {
  pl.scope "break" {
    // expected-error @+1 {{cells cannot be promoted across 'pl.exit'; run pl-structure-control first}}
    pl.exit "break"
  }
}

// -----

pl.kernel @loop_not_structured(%n: i64) {
  %v = pl.cell : !pl.cell<i64>
  // expected-error @+1 {{cells cannot be promoted across 'pl.for'}}
  pl.for %i = %n to %n step %n {
    pl.set %v, %i
  }
}
