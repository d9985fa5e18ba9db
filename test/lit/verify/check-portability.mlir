// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @float_scalars(%x: f32) {
  // expected-error @+1 {{compares i64 scalars or registers, not f32}}
  check.portable %x, %x ambiguity(truncate)
}

// -----

pl.kernel @two_types(%wide: i64, %narrow: i32) {
  // expected-error @+1 {{needs i64 for its second value, but got i32}}
  check.portable %wide, %narrow ambiguity(integer_merge)
}
