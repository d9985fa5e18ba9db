// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @mask(
pl.vector_function @mask(%ui32: !vf.reg<ui32>) {
  // CHECK: %generated = vf.mask_gen_with_reg_tensor %ui32 offset(31) : !vf.mask<b32>
  %generated = vf.mask_gen_with_reg_tensor %ui32 offset(31) : !vf.mask<b32>
}
