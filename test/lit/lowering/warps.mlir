// RUN: pypto-opt %s -p 'host-pipeline{cpu=x86-64-v3}' | filecheck %s

// A uniform load is a scalar one, and consecutive lanes are one vector after one test of bounds.
// CHECK-LABEL: llvm.func internal @pypto.function.scale
// CHECK:       llvm.load %{{.*}} : !llvm.ptr -> i32
// CHECK:       llvm.load %{{.*}} : !llvm.ptr -> vector<32xi32>
// CHECK:       arith.mulf %{{.*}} : vector<32xf32>
// CHECK:       llvm.store %{{.*}} : vector<32xf32>, !llvm.ptr
simt.func @scale(%x: !pl.tensor<64xf32>, %factors: !pl.tensor<4xf32>, %k: i64) max_threads(64) {
  %thread = simt.linear_thread_idx : i32
  %i = pl.convert %thread unsigned : i64
  %factor = simt.load %factors[%k] : f32
  %value = simt.load %x[%i] : f32
  %product = arith.mulf %value, %factor : f32
  simt.store %x[%i], %product
}

pl.kernel @kernel(%x: !pl.tensor<64xf32>, %factors: !pl.tensor<4xf32>, %n: i64) {
  simt.launch @scale(%x, %factors, %n) threads(%n, %n, %n)
}
