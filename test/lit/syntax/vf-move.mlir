// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @move(
pl.vector_function @move(%f32: !vf.reg<f32>, %b32: !vf.mask<b32>) {
  // CHECK: %updated = vf.move %f32, %b32 merge(%f32) : !vf.reg<f32>
  %updated = vf.move %f32, %b32 merge(%f32) : !vf.reg<f32>
}
