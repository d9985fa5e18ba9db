// RUN: pypto-opt %s --split-input-file --verify-diagnostics

simt.func @integer_as_float(%n: i32) max_threads(32) {
  // expected-error @+1 {{'simt.printf' needs f32 (pl.DT_FP32) for %f, but argument 1 is i32}}
  simt.printf [%n] format("%f")
}

// -----

simt.func @integer_condition(%n: i32) max_threads(32) {
  // expected-error @+1 {{'simt.pto_assert' needs a bool (i1) for its condition, but got i32}}
  simt.pto_assert %n[] source("n")
}

// -----

simt.func @narrow_window(%x: !pl.tensor<8xf32>, %n: i32) max_threads(32) {
  // expected-error @+1 {{'simt.dump_data' needs i64 for its window, but got i32}}
  simt.dump_data %x[%n][%n]
}

// -----

simt.func @offsets_without_shapes(%x: !pl.tensor<8xf32>, %n: i64) max_threads(32) {
  // expected-error @+1 {{'simt.dump_data' has 1 offsets and 0 shapes for rank 1}}
  simt.dump_data %x[%n][]
}

// -----

simt.func @print_of_a_core(%n: i32) max_threads(32) {
  // expected-error @+1 {{'pl.printf' is not supported in a SIMT function}}
  pl.printf [%n] format("%d")
}

// -----

pl.kernel @print_of_a_thread(%n: i32) {
  // expected-error @+1 {{'simt.printf' can only be used inside a SIMT function}}
  simt.printf [%n] format("%d")
}
