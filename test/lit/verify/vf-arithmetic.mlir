// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @mul_of_bytes(%x: !vf.reg<i8>) {
  // expected-error @+1 {{'vf.mul' does not take i8 (pl.DT_INT8); use one of i16, ui16}}
  %r = vf.mul %x, %x : !vf.reg<i8>
  func.return
}

// -----

func.func @register_as_scalar(%x: !vf.reg<f32>) {
  // expected-error @+1 {{'vf.adds' needs f32 for its scalar, but got !vf.reg<f32>}}
  %r = vf.adds %x, %x : !vf.reg<f32>
  func.return
}

// -----

func.func @merging_sub(%x: !vf.reg<f32>, %m: !vf.mask<b32>) {
  // expected-error @+1 {{'vf.sub' does not support MERGING}}
  %r = vf.sub %x, %x, %m merge(%x) : !vf.reg<f32>
  func.return
}

// -----

func.func @max_of_hf8(%hf8: !vf.reg<hf8>) {
  // expected-error @+1 {{'vf.max' does not take hf8}}
  %r = vf.max %hf8, %hf8 : !vf.reg<hf8>
  func.return
}

// -----

func.func @min_of_hf8(%hf8: !vf.reg<hf8>) {
  // expected-error @+1 {{'vf.min' does not take hf8}}
  %r = vf.min %hf8, %hf8 : !vf.reg<hf8>
  func.return
}

// -----

func.func @neg_of_ui32(%ui32: !vf.reg<ui32>) {
  // expected-error @+1 {{'vf.neg' does not take ui32}}
  %r = vf.neg %ui32 : !vf.reg<ui32>
  func.return
}

// -----

func.func @relu_of_i16(%i16: !vf.reg<i16>) {
  // expected-error @+1 {{'vf.relu' does not take i16}}
  %r = vf.relu %i16 : !vf.reg<i16>
  func.return
}

// -----

func.func @prelu_of_bf16(%bf16: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.prelu' does not take bf16}}
  %r = vf.prelu %bf16, %bf16 : !vf.reg<bf16>
  func.return
}

// -----

func.func @leaky_relu_of_i8(%i8: !vf.reg<i8>, %byte: i8) {
  // expected-error @+1 {{'vf.leaky_relu' does not take i8}}
  %r = vf.leaky_relu %i8, %byte : !vf.reg<i8>
  func.return
}

// -----

func.func @muls_of_bf16(%bf16: !vf.reg<bf16>, %s: f32) {
  // expected-error @+1 {{'vf.muls' does not take bf16}}
  %r = vf.muls %bf16, %s : !vf.reg<bf16>
  func.return
}

// -----

func.func @subs_with_another_scalar(%i32: !vf.reg<i32>, %s: f32) {
  // expected-error @+1 {{'vf.subs' needs i32 for its scalar}}
  %r = vf.subs %i32, %s : !vf.reg<i32>
  func.return
}

// -----

func.func @maxs_with_another_scalar(%i32: !vf.reg<i32>, %s: f32) {
  // expected-error @+1 {{'vf.maxs' needs i32 for its scalar}}
  %r = vf.maxs %i32, %s : !vf.reg<i32>
  func.return
}

// -----

func.func @mins_with_another_scalar(%i32: !vf.reg<i32>, %s: f32) {
  // expected-error @+1 {{'vf.mins' needs i32 for its scalar}}
  %r = vf.mins %i32, %s : !vf.reg<i32>
  func.return
}
