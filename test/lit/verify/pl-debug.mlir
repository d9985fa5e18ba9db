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

// -----

pl.kernel @dump_of_left_tile() {
  %t = pl.make_tile addr(0) : !pl.tile<16x16xf16, left>
  // expected-error @+1 {{cannot print a tile in Left; print the Mat tile that it is filled from}}
  pl.dump_data %t[][]
}

// -----

pl.kernel @dump_of_nibbles(%x: !pl.tensor<8xi4>) {
  // expected-error @+1 {{cannot print a tensor of the 4-bit type i4; view it as ui8}}
  pl.dump_data %x[][]
}

// -----

pl.kernel @offsets_without_shapes(%x: !pl.tensor<8xf32>, %n: i64) {
  // expected-error @+1 {{has 1 offsets and 0 shapes for rank 1}}
  pl.dump_data %x[%n][]
}

// -----

pl.kernel @negative_offset(%x: !pl.tensor<8xf32>, %n: i64) {
  %c = arith.constant -1 : i64
  // expected-error @+1 {{has offset -1, but offsets must be non-negative}}
  pl.dump_data %x[%c][%n]
}

// -----

pl.kernel @empty_window(%x: !pl.tensor<8xf32>, %n: i64) {
  %c = arith.constant 0 : i64
  // expected-error @+1 {{has 0 in its shapes, but sizes must be positive}}
  pl.dump_data %x[%n][%c]
}

// -----

pl.kernel @strided_window(%x: !pl.tensor<8xf32>, %n: i64) {
  %c = arith.constant 2 : i64
  %v = pl.make_tensor %x[][%c] : !pl.tensor<4xf32>
  // expected-error @+1 {{needs an innermost stride of 1 for a window, not 2}}
  pl.dump_data %v[%n][%n]
}
