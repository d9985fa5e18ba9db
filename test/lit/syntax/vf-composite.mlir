// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @composite(
pl.vector_function @composite(%x: !vf.reg<f32>, %s: f32, %m: !vf.mask<b32>, %h: !vf.reg<f16>, %u: !vf.reg<ui32>) {
  // CHECK: %abs_sub = vf.abs_sub %x, %x, %m : !vf.reg<f32>
  %abs_sub = vf.abs_sub %x, %x, %m : !vf.reg<f32>
  // CHECK: %axpy = vf.axpy %x, %x, %s, %m : !vf.reg<f32>
  %axpy = vf.axpy %x, %x, %s, %m : !vf.reg<f32>
  // CHECK: %mul_add = vf.mul_add_dst %x, %x, %x, %m : !vf.reg<f32>
  %mul_add = vf.mul_add_dst %x, %x, %x, %m : !vf.reg<f32>
  // CHECK: %mul_dst = vf.mul_dst_add %x, %x, %x : !vf.reg<f32>
  %mul_dst = vf.mul_dst_add %x, %x, %x : !vf.reg<f32>
  // CHECK: %even = vf.exp_sub %x, %x, %m : !vf.reg<f32>
  %even = vf.exp_sub %x, %x, %m : !vf.reg<f32>
  // CHECK: %odd = vf.exp_sub %h, %h layout(one) : !vf.reg<f32>
  %odd = vf.exp_sub %h, %h layout(one) : !vf.reg<f32>
  // CHECK: %low, %high = vf.mull %u, %u, %m : !vf.reg<ui32>, !vf.reg<ui32>
  %low, %high = vf.mull %u, %u, %m : !vf.reg<ui32>, !vf.reg<ui32>
  // CHECK: %carry, %sum = vf.addc %u, %u, %m, %m : !vf.mask<b32>, !vf.reg<ui32>
  %carry, %sum = vf.addc %u, %u, %m, %m : !vf.mask<b32>, !vf.reg<ui32>
  // CHECK: %borrow, %rest = vf.subc %u, %u, %carry : !vf.mask<b32>, !vf.reg<ui32>
  %borrow, %rest = vf.subc %u, %u, %carry : !vf.mask<b32>, !vf.reg<ui32>
}
