// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @string_conversion(%n: i32) {
  // expected-error @+1 {{has the unsupported conversion '%s'; use %d, %i, %u, %x, %f or %p}}
  pl.printf [%n] format("%s")
}

// -----

pl.kernel @absurd_width(%n: i32) {
  // expected-error @+1 {{has a width of 99999 in its format; use at most 256}}
  pl.printf [%n] format("%99999d")
}

// -----

pl.kernel @missing_argument(%n: i32) {
  // expected-error @+1 {{has 2 conversion(s) in its format but 1 argument(s)}}
  pl.printf [%n] format("%d %d")
}

// -----

pl.kernel @integer_as_float(%n: i32) {
  // expected-error @+1 {{needs f32 (pl.DT_FP32) for %f, but argument 1 is i32}}
  pl.printf [%n] format("%f")
}

// -----

pl.kernel @integer_condition(%n: i32) {
  // expected-error @+1 {{needs a bool (i1) for its condition, but got i32}}
  pl.pto_assert %n[] source("n")
}
