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
