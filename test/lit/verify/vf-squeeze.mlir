// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @squeeze_bf16(%bf16: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.squeeze' does not take bf16}}
  %r = vf.squeeze %bf16 : !vf.reg<bf16>
  func.return
}

// -----

func.func @squeeze_changes_dtype(%x: !vf.reg<f32>) {
  // expected-error @+1 {{needs registers of one dtype, but got f32 and i32}}
  %r = vf.squeeze %x : !vf.reg<i32>
  func.return
}

// -----

func.func @squeeze_store_of_a_mask(%t: !vf.ptr<f32>, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{operand 'src'}}
  vf.squeeze_store %t, %b8
  func.return
}

// -----

pl.vector_function @compress_store_under_a_narrow_mask(%t: !pl.tile<2x64xf32, vec>, %x: !vf.reg<f32>, %m: !vf.mask<b16>) {
  // expected-error @+1 {{'vf.compress_store' needs a b32 mask, but got b16}}
  vf.compress_store %t, %x, %m
}
