// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @register_as_factor(%x: !vf.reg<f32>) {
  // expected-error @+1 {{'vf.axpy' needs f32 for its scalar, but got !vf.reg<f32>}}
  %r = vf.axpy %x, %x, %x : !vf.reg<f32>
  func.return
}

// -----

func.func @narrow_exp_sub(%h: !vf.reg<f16>) {
  // expected-error @+1 {{'vf.exp_sub' needs !vf.reg<f32> for its result, but got !vf.reg<f16>}}
  %r = vf.exp_sub %h, %h : !vf.reg<f16>
  func.return
}

// -----

func.func @third_layout(%h: !vf.reg<f16>) {
  // expected-error @+1 {{'vf.exp_sub' has no layout TWO; use ZERO or ONE}}
  %r = vf.exp_sub %h, %h layout(two) : !vf.reg<f32>
  func.return
}

// -----

func.func @mixed_signs(%u: !vf.reg<ui32>, %i: !vf.reg<i32>) {
  // expected-error @+1 {{'vf.mull' needs registers of one dtype, but got ui32 and i32}}
  %low, %high = vf.mull %u, %i : !vf.reg<ui32>, !vf.reg<ui32>
  func.return
}

// -----

func.func @signed_high_word(%u: !vf.reg<ui32>) {
  // expected-error @+1 {{'vf.mull' needs !vf.reg<ui32> for its result, but got !vf.reg<i32>}}
  %low, %high = vf.mull %u, %u : !vf.reg<ui32>, !vf.reg<i32>
  func.return
}

// -----

func.func @byte_carry(%u: !vf.reg<ui32>, %m: !vf.mask<b8>) {
  // expected-error @+1 {{'vf.addc' needs a b32 mask, but got b8}}
  %carry, %sum = vf.addc %u, %u, %m : !vf.mask<b32>, !vf.reg<ui32>
  func.return
}

// -----

func.func @abs_sub_of_i32(%i32: !vf.reg<i32>) {
  // expected-error @+1 {{'vf.abs_sub' does not take i32}}
  %r = vf.abs_sub %i32, %i32 : !vf.reg<i32>
  func.return
}

// -----

func.func @mul_add_dst_of_i8(%i8: !vf.reg<i8>) {
  // expected-error @+1 {{'vf.mul_add_dst' does not take i8}}
  %r = vf.mul_add_dst %i8, %i8, %i8 : !vf.reg<i8>
  func.return
}

// -----

func.func @mul_dst_add_of_i32(%i32: !vf.reg<i32>) {
  // expected-error @+1 {{'vf.mul_dst_add' does not take i32}}
  %r = vf.mul_dst_add %i32, %i32, %i32 : !vf.reg<i32>
  func.return
}

// -----

func.func @subc_of_floats(%f32: !vf.reg<f32>, %b32: !vf.mask<b32>) {
  // expected-error @+1 {{'vf.subc' does not take f32}}
  %c, %r = vf.subc %f32, %f32, %b32 : !vf.mask<b32>, !vf.reg<f32>
  func.return
}
