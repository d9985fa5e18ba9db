// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @interleave_of_two_dtypes(%f32: !vf.reg<f32>, %i32: !vf.reg<i32>) {
  // expected-error @+1 {{needs registers of one dtype, but got f32 and i32}}
  %p, %q = vf.interleave %f32, %i32 : !vf.reg<f32>, !vf.reg<f32>
  func.return
}

// -----

func.func @interleave_of_storage(%hf8: !vf.reg<hf8>) {
  // expected-error @+1 {{does not take hf8}}
  %p, %q = vf.de_interleave %hf8, %hf8 : !vf.reg<hf8>, !vf.reg<hf8>
  func.return
}

// -----

func.func @pack_to_signed(%i16: !vf.reg<i16>) {
  // expected-error @+1 {{'vf.pack' turns i16 into ui8, not i8; use dtype=pl.DT_UINT8}}
  %r = vf.pack %i16 : !vf.reg<i8>
  func.return
}

// -----

func.func @unpack_of_64_bits(%i64: !vf.reg<i64>) {
  // expected-error @+1 {{does not take i64}}
  %r = vf.unpack %i64 : !vf.reg<i64>
  func.return
}

// -----

func.func @masks_at_64_bits(%b64: !vf.mask<b64>) {
  // expected-error @+1 {{works on lanes of 8, 16 or 32 bits, not 64; name a dtype of such a width}}
  %p, %q = vf.mask_interleave %b64, %b64 width(64) : !vf.mask<b64>, !vf.mask<b64>
  func.return
}

// -----

func.func @pack_of_no_mask(%odd: vector<3xi1>) {
  // expected-error @+1 {{needs a mask, but got vector<3xi1>}}
  %r = vf.mask_pack %odd : !vf.mask<b8>
  func.return
}

// -----

func.func @unsqueeze_to_float(%b32: !vf.mask<b32>) {
  // expected-error @+1 {{does not take f32}}
  %r = vf.unsqueeze %b32 : !vf.reg<f32>
  func.return
}

// -----

func.func @float_start_for_integers(%real: f32) {
  // expected-error @+1 {{needs a start of i32 for i32 lanes, but got f32}}
  %r = vf.arange %real : !vf.reg<i32>
  func.return
}

// -----

func.func @mask_de_interleave_at_64_bits(%b64: !vf.mask<b64>) {
  // expected-error @+1 {{64}}
  %p, %q = vf.mask_de_interleave %b64, %b64 width(64) : !vf.mask<b64>, !vf.mask<b64>
  func.return
}

// -----

func.func @mask_unpack_of_data(%ui8: !vf.reg<ui8>) {
  // expected-error @+1 {{operand 'src'}}
  %r = vf.mask_unpack %ui8 part(lower) : !vf.mask<b16>
  func.return
}
