// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @undefined(
pl.vector_function @undefined(%f32: !vf.reg<f32>) {
  // CHECK: %kept = vf.move %f32 undefined(inactive_lanes) : !vf.reg<f32>
  %kept = vf.move %f32 undefined(inactive_lanes) : !vf.reg<f32>
  // CHECK: %filled = vf.move %f32 undefined(own_scalar) : !vf.reg<f32>
  %filled = vf.move %f32 undefined(own_scalar) : !vf.reg<f32>
}
