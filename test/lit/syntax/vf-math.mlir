// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @math(
pl.vector_function @math(%x: !vf.reg<f32>, %m: !vf.mask<b32>) {
  // CHECK: %div = vf.div %x, %x, %m precision : !vf.reg<f32>
  %div = vf.div %x, %x, %m precision : !vf.reg<f32>
  // CHECK: %sqrt = vf.sqrt %x precision : !vf.reg<f32>
  %sqrt = vf.sqrt %x precision : !vf.reg<f32>
  // CHECK: %exp = vf.exp %x, %m : !vf.reg<f32>
  %exp = vf.exp %x, %m : !vf.reg<f32>
  // CHECK: %ln = vf.ln %x, %m : !vf.reg<f32>
  %ln = vf.ln %x, %m : !vf.reg<f32>
  // CHECK: %log2 = vf.log2 %x, %m : !vf.reg<f32>
  %log2 = vf.log2 %x, %m : !vf.reg<f32>
  // CHECK: %log10 = vf.log10 %x, %m : !vf.reg<f32>
  %log10 = vf.log10 %x, %m : !vf.reg<f32>
}
