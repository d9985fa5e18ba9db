// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @convert(
pl.vector_function @convert(%f32: !vf.reg<f32>, %b32: !vf.mask<b32>, %real: f32) {
  // CHECK: %plain = vf.astype %f32 : !vf.reg<f16>
  %plain = vf.astype %f32 : !vf.reg<f16>
  // CHECK: %odd = vf.astype %f32, %b32 round_mode(cast_floor) saturate layout(one) : !vf.reg<f16>
  %odd = vf.astype %f32, %b32 round_mode(cast_floor) saturate layout(one) : !vf.reg<f16>
  // CHECK: %codes = vf.astype %f32, %b32 round_mode(cast_hybrid) layout(three) : !vf.reg<hf8>
  %codes = vf.astype %f32, %b32 round_mode(cast_hybrid) layout(three) : !vf.reg<hf8>
  // CHECK: %scaled = vf.muls_cast %f32, %real, %b32 layout(one) : !vf.reg<f16>
  %scaled = vf.muls_cast %f32, %real, %b32 layout(one) : !vf.reg<f16>
  // CHECK: %floor = vf.truncate %f32 round_mode(cast_floor) : !vf.reg<f32>
  %floor = vf.truncate %f32 round_mode(cast_floor) : !vf.reg<f32>
  // CHECK: %whole = vf.truncate %f32, %b32 : !vf.reg<f32>
  %whole = vf.truncate %f32, %b32 : !vf.reg<f32>
}
