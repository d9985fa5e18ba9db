// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @squeeze(
pl.vector_function @squeeze(%t: !pl.tile<2x64xf32, vec>, %x: !vf.reg<f32>, %b32: !vf.mask<b32>) {
  // CHECK: %kept = vf.squeeze %x, %b32 : !vf.reg<f32>
  %kept = vf.squeeze %x, %b32 : !vf.reg<f32>
  // CHECK: %quiet = vf.squeeze %x mode(no_store_reg) : !vf.reg<f32>
  %quiet = vf.squeeze %x mode(no_store_reg) : !vf.reg<f32>
  // CHECK: vf.squeeze_store %t, %kept
  vf.squeeze_store %t, %kept
  // CHECK: vf.compress_store %t, %x, %b32
  vf.compress_store %t, %x, %b32
}
