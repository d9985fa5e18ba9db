// RUN: pypto-opt %s --split-input-file --verify-diagnostics

simt.func @cast_of_a_boolean(%b: i1) max_threads(32) {
  // expected-error @+1 {{'simt.cast' does not take i1}}
  %r = simt.cast %b : i32
}

// -----

simt.func @cast_to_a_boolean(%x: f32) max_threads(32) {
  // expected-error @+1 {{'simt.cast' does not take i1}}
  %r = simt.cast %x : i1
}

// -----

simt.func @cast_to_a_byte(%x: f32) max_threads(32) {
  // expected-error @+1 {{'simt.cast' cannot convert f32 to ui8; cast to a 32-bit integer first}}
  %r = simt.cast %x unsigned : i8
}

// -----

simt.func @cast_without_a_mode(%h: f16) max_threads(32) {
  // expected-error @+1 {{'simt.cast' cannot convert f16 to i8 with the mode CAST_NONE; use CAST_TRUNC}}
  %r = simt.cast %h : i8
}

// -----

simt.func @cast_that_rounds_integers(%n: i32) max_threads(32) {
  // expected-error @+1 {{'simt.cast' cannot convert integers with the mode CAST_RINT; use CAST_NONE}}
  %r = simt.cast %n mode(cast_rint) : i64
}

// -----

simt.func @cast_of_a_scalar_to_a_warp(%x: f32) max_threads(32) {
  // expected-error @+1 {{'simt.cast' gives a vector if it takes one, and otherwise a scalar}}
  %r = simt.cast %x : vector<32xi32>
}

// -----

simt.func @bitcast_to_another_width(%x: f32) max_threads(32) {
  // expected-error @+1 {{'simt.bitcast' takes a float to an integer of the same width, or back, but got f32 and i64}}
  %r = simt.bitcast %x : i64
}

// -----

simt.func @bitcast_between_floats(%h: f16) max_threads(32) {
  // expected-error @+1 {{but got f16 and bf16}}
  %r = simt.bitcast %h : bf16
}

// -----

simt.func @function_of_the_other_op(%x: f32) max_threads(32) {
  // expected-error @+1 {{'simt.math' has no function abs; use 'simt.bits'}}
  %r = simt.math [%x] function(abs) : f32
}

// -----

simt.func @too_few_operands(%x: f32) max_threads(32) {
  // expected-error @+1 {{'simt.math' takes 2 operand(s) for pow, not 1}}
  %r = simt.math [%x] function(pow) : f32
}

// -----

simt.func @erf_of_a_half(%h: f16) max_threads(32) {
  // expected-error @+1 {{'simt.math' cannot compute erf on f16 (pl.DT_FP16); use one of f32}}
  %r = simt.math [%h] function(erf) : f16
}

// -----

simt.func @signed_popcount(%n: i32) max_threads(32) {
  // expected-error @+1 {{'simt.bits' cannot compute popcount on i32 (pl.DT_INT32); use one of ui32, ui64}}
  %r = simt.bits [%n] function(popcount) : i32
}

// -----

simt.func @mixed_dtypes(%x: f32, %h: f16) max_threads(32) {
  // expected-error @+1 {{'simt.math' needs f32 for operand 2 of max, but got f16}}
  %r = simt.math [%x, %h] function(max) : f32
}

// -----

simt.func @float_exponent(%x: f32) max_threads(32) {
  // expected-error @+1 {{'simt.math' needs i32 or i64 for operand 2 of scalbn, but got f32}}
  %r = simt.math [%x, %x] function(scalbn) : f32
}

// -----

simt.func @wide_count(%n: i64) max_threads(32) {
  // expected-error @+1 {{'simt.bits' needs i32 for its result, but got i64}}
  %r = simt.bits [%n] function(clz) : i64
}
