// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @astype_without_conversions(%u64: !vf.reg<ui64>) {
  // expected-error @+1 {{'vf.astype' does not take ui64}}
  %r = vf.astype %u64 : !vf.reg<f32>
  func.return
}

// -----

func.func @astype_of_an_unlisted_pair(%u8: !vf.reg<ui8>) {
  // expected-error @+1 {{'vf.astype' cannot convert ui8 to f32; from pl.DT_UINT8 it gives ui16, ui32, f16}}
  %r = vf.astype %u8 : !vf.reg<f32>
  func.return
}

// -----

func.func @layout_beyond_the_ratio(%f32: !vf.reg<f32>) {
  // expected-error @+1 {{'vf.astype' from f32 to f16 has no layout TWO; use ZERO or ONE}}
  %r = vf.astype %f32 layout(two) : !vf.reg<f16>
  func.return
}

// -----

func.func @unlisted_round_mode(%f32: !vf.reg<f32>) {
  // expected-error @+1 {{'vf.astype' cannot round f32 to hf8 by CAST_RINT; use one of CAST_ROUND, CAST_HYBRID}}
  %r = vf.astype %f32 round_mode(cast_rint) : !vf.reg<hf8>
  func.return
}

// -----

func.func @mask_tagged_for_the_result(%f32: !vf.reg<f32>, %b16: !vf.mask<b16>) {
  // expected-error @+1 {{'vf.astype' needs a b32 mask, but got b16}}
  %r = vf.astype %f32, %b16 : !vf.reg<f16>
  func.return
}

// -----

func.func @muls_cast_of_halves(%f16: !vf.reg<f16>, %real: f32) {
  // expected-error @+1 {{'vf.muls_cast' does not take f16}}
  %r = vf.muls_cast %f16, %real : !vf.reg<f16>
  func.return
}

// -----

func.func @muls_cast_by_an_integer(%f32: !vf.reg<f32>, %n: i64) {
  // expected-error @+1 {{'vf.muls_cast' needs f32 for its scalar, but got i64}}
  %r = vf.muls_cast %f32, %n : !vf.reg<f16>
  func.return
}

// -----

func.func @muls_cast_to_bf16(%f32: !vf.reg<f32>, %real: f32) {
  // expected-error @+1 {{'vf.muls_cast' gives only f16 (pl.DT_FP16), not bf16}}
  %r = vf.muls_cast %f32, %real : !vf.reg<bf16>
  func.return
}

// -----

func.func @truncate_in_hybrid_mode(%x: !vf.reg<f32>) {
  // expected-error @+1 {{'vf.truncate' does not round by CAST_HYBRID; use CAST_RINT}}
  %r = vf.truncate %x round_mode(cast_hybrid) : !vf.reg<f32>
  func.return
}

// -----

func.func @truncate_of_integers(%i32: !vf.reg<i32>) {
  // expected-error @+1 {{'vf.truncate' does not take i32}}
  %r = vf.truncate %i32 : !vf.reg<i32>
  func.return
}

// -----

func.func @bit_cast_of_a_mask(%b8: !vf.mask<b8>) {
  // expected-error @+1 {{operand 'src'}}
  %r = vf.bit_cast %b8 : !vf.reg<ui8>
  func.return
}
