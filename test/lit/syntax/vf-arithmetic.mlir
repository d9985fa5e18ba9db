// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @arithmetic(
pl.vector_function @arithmetic(%x: !vf.reg<f32>, %s: f32, %m: !vf.mask<b32>) {
  // CHECK: %sub = vf.sub %x, %x, %m : !vf.reg<f32>
  %sub = vf.sub %x, %x, %m : !vf.reg<f32>
  // CHECK: %mul = vf.mul %x, %x, %m : !vf.reg<f32>
  %mul = vf.mul %x, %x, %m : !vf.reg<f32>
  // CHECK: %prelu = vf.prelu %x, %x, %m : !vf.reg<f32>
  %prelu = vf.prelu %x, %x, %m : !vf.reg<f32>
  // CHECK: %max = vf.max %x, %x, %m merge(%sub) : !vf.reg<f32>
  %max = vf.max %x, %x, %m merge(%sub) : !vf.reg<f32>
  // CHECK: %min = vf.min %x, %x, %m merge(%sub) : !vf.reg<f32>
  %min = vf.min %x, %x, %m merge(%sub) : !vf.reg<f32>
  // CHECK: %neg = vf.neg %x : !vf.reg<f32>
  %neg = vf.neg %x : !vf.reg<f32>
  // CHECK: %relu = vf.relu %x : !vf.reg<f32>
  %relu = vf.relu %x : !vf.reg<f32>
  // CHECK: %adds = vf.adds %x, %s, %m : !vf.reg<f32>
  %adds = vf.adds %x, %s, %m : !vf.reg<f32>
  // CHECK: %subs = vf.subs %x, %s, %m : !vf.reg<f32>
  %subs = vf.subs %x, %s, %m : !vf.reg<f32>
  // CHECK: %muls = vf.muls %x, %s, %m : !vf.reg<f32>
  %muls = vf.muls %x, %s, %m : !vf.reg<f32>
  // CHECK: %maxs = vf.maxs %x, %s, %m : !vf.reg<f32>
  %maxs = vf.maxs %x, %s, %m : !vf.reg<f32>
  // CHECK: %mins = vf.mins %x, %s, %m : !vf.reg<f32>
  %mins = vf.mins %x, %s, %m : !vf.reg<f32>
  // CHECK: %leaky_relu = vf.leaky_relu %x, %s, %m : !vf.reg<f32>
  %leaky_relu = vf.leaky_relu %x, %s, %m : !vf.reg<f32>
}
