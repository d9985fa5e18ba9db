// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @halves(%x: !pl.tensor<4xf16>, %i: i64) {
  // expected-error @+1 {{'pl.atomic_load' does not take f16}}
  %old = pl.atomic_load %x[%i] : f16
}

// -----

pl.kernel @bits_of_floats(%x: !pl.tensor<4xf32>, %i: i64, %v: f32) {
  // expected-error @+1 {{use one of i32, ui32, i64, ui64}}
  %old = pl.atomic_or %x[%i], %v : f32
}

// -----

pl.kernel @signed_counter(%x: !pl.tensor<4xi32>, %i: i64, %v: i32) {
  // expected-error @+1 {{use one of ui32, ui64}}
  %old = pl.atomic_inc %x[%i], %v : i32
}

// -----

pl.kernel @wide_operand(%x: !pl.tensor<4xi32>, %i: i64, %v: i32) {
  // expected-error @+1 {{needs i32 for its element, but got i64}}
  %old = pl.atomic_cas %x[%i], %i, %v : i32
}
