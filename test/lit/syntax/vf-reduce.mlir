// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @reduce(
pl.vector_function @reduce(%i16: !vf.reg<i16>, %b16: !vf.mask<b16>, %f32: !vf.reg<f32>, %b32: !vf.mask<b32>, %ui64: !vf.reg<ui64>, %f16: !vf.reg<f16>) {
  // CHECK: %sum = vf.reduce_sum %i16, %b16 : !vf.reg<i32>
  %sum = vf.reduce_sum %i16, %b16 : !vf.reg<i32>
  // CHECK: %max = vf.reduce_max %f32, %b32 datablock : !vf.reg<f32>
  %max = vf.reduce_max %f32, %b32 datablock : !vf.reg<f32>
  // CHECK: %min = vf.reduce_min %ui64 : !vf.reg<ui64>
  %min = vf.reduce_min %ui64 : !vf.reg<ui64>
  // CHECK: %pairs = vf.pair_reduce_sum %f16, %b16 : !vf.reg<f16>
  %pairs = vf.pair_reduce_sum %f16, %b16 : !vf.reg<f16>
}
