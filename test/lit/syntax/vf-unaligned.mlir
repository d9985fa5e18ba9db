// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @unaligned(
pl.vector_function @unaligned(%t: !pl.tile<2x64xf32, vec>, %n: i64, %b32: !vf.mask<b32>) {
  // CHECK: %loaded = vf.load_unalign %t, %n : !vf.reg<f32>
  %loaded = vf.load_unalign %t, %n : !vf.reg<f32>
  // CHECK: vf.store_unalign %t, %n, %loaded, %n
  vf.store_unalign %t, %n, %loaded, %n
  // CHECK: vf.store_mask_unalign %t, %n, %b32
  vf.store_mask_unalign %t, %n, %b32
}
