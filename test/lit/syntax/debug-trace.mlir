// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @traced(
pl.vector_function @traced(%x: !vf.reg<f32>, %n: i64) {
  // CHECK: debug.trace [%x, %n] site(7)
  debug.trace [%x, %n] site(7)
  // CHECK: debug.trace [] site(8) ahead
  debug.trace [] site(8) ahead
}
