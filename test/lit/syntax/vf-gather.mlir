// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @gather(
pl.vector_function @gather(%bytes: !vf.ptr<i8>, %ui16: !vf.reg<ui16>, %b16: !vf.mask<b16>, %halves: !vf.ptr<f16>, %ui32: !vf.reg<ui32>, %b32: !vf.mask<b32>, %f32: !vf.reg<f32>, %tile: !pl.tile<1x64xf32, vec>) {
  // CHECK: %picked = vf.gather %bytes, %ui16, %b16 : !vf.reg<i16>
  %picked = vf.gather %bytes, %ui16, %b16 : !vf.reg<i16>
  // CHECK: %blocks = vf.gather_blocks %halves, %ui32, %b32 : !vf.reg<f16>
  %blocks = vf.gather_blocks %halves, %ui32, %b32 : !vf.reg<f16>
  // CHECK: %permuted = vf.gather_lanes %f32, %ui32 : !vf.reg<f32>
  %permuted = vf.gather_lanes %f32, %ui32 : !vf.reg<f32>
  // CHECK: vf.scatter %tile, %ui32, %f32, %b32
  vf.scatter %tile, %ui32, %f32, %b32
}
