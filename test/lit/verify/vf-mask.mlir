// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @mask_too_fine(%f32: !vf.reg<f32>, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{'vf.add' needs a b32 mask, but got b8; make the mask for a dtype of 32 bits, such as pl.DT_UINT32}}
  %r = vf.add %f32, %f32, %b8 : !vf.reg<f32>
  func.return
}

// -----

func.func @mask_without_tag(%u16: !vf.reg<ui16>, %any: !vf.mask<any>) {
  // expected-error @+1 {{needs a b16 mask, but got any}}
  %r = vf.not %u16, %any : !vf.reg<ui16>
  func.return
}

// -----

func.func @booleans_for_other_lanes(%u16: !vf.reg<ui16>, %lanes: vector<64xi1>) {
  // expected-error @+1 {{needs a b16 mask, but got b32}}
  %r = vf.not %u16, %lanes : !vf.reg<ui16>
  func.return
}

// -----

func.func @compare_to_other_lanes(%f32: !vf.reg<f32>) {
  // expected-error @+1 {{'vf.eq' needs a b32 mask, but got b16}}
  %r = vf.eq %f32, %f32 : !vf.mask<b16>
  func.return
}

// -----

func.func @vector_that_is_no_mask(%u16: !vf.reg<ui16>, %odd: vector<3xi1>) {
  // expected-error @+1 {{'vf.not' needs a mask, but got vector<3xi1>}}
  %r = vf.not %u16, %odd : !vf.reg<ui16>
  func.return
}

// -----

func.func @pattern_without_lanes() {
  // expected-error @+1 {{makes a b8, b16, b32 or b64 mask, not !vf.mask<any>}}
  %r = vf.create_mask pattern(all) : !vf.mask<any>
  func.return
}

// -----

func.func @pattern_left_out() {
  // expected-error @+1 {{pattern}}
  %r = vf.create_mask : !vf.mask<b8>
  func.return
}

// -----

func.func @wide_count(%n: i64) {
  // expected-error @+1 {{'vf.update_mask' is malformed}}
  %r = vf.update_mask %n : !vf.mask<b8>
  func.return
}

// -----

func.func @respace_to_no_mask(%b8: !vf.mask<b8>) {
  // expected-error @+1 {{'vf.respace' needs a mask, but got vector<3xi1>}}
  %r = vf.respace %b8 : vector<3xi1>
  func.return
}

// -----

func.func @generated_from_bytes(%ui8: !vf.reg<ui8>) {
  // expected-error @+1 {{does not take ui8}}
  %r = vf.mask_gen_with_reg_tensor %ui8 : !vf.mask<b8>
  func.return
}

// -----

func.func @offset_past_the_register(%f16: !vf.reg<f16>) {
  // expected-error @+1 {{needs an offset from 0 to 15 for f16, but got 16}}
  %r = vf.mask_gen_with_reg_tensor %f16 offset(16) : !vf.mask<b16>
  func.return
}

// -----

func.func @mask_cast_of_data(%ui8: !vf.reg<ui8>) {
  // expected-error @+1 {{operand 'src'}}
  %r = vf.mask_cast %ui8 : !vf.mask<b8>
  func.return
}

// -----

func.func @mask_and_of_data(%ui8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{operand 'lhs'}}
  %r = vf.mask_and %ui8, %b8, %b8 : !vf.mask<b8>
  func.return
}

// -----

func.func @mask_or_of_data(%ui8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{operand 'lhs'}}
  %r = vf.mask_or %ui8, %b8, %b8 : !vf.mask<b8>
  func.return
}

// -----

func.func @mask_xor_of_data(%ui8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{operand 'lhs'}}
  %r = vf.mask_xor %ui8, %b8, %b8 : !vf.mask<b8>
  func.return
}

// -----

func.func @mask_select_of_data(%ui8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{operand 'lhs'}}
  %r = vf.mask_select %ui8, %b8, %b8 : !vf.mask<b8>
  func.return
}

// -----

func.func @mask_not_of_data(%ui8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{operand 'src'}}
  %r = vf.mask_not %ui8, %b8 : !vf.mask<b8>
  func.return
}
