// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @counted(
pl.vector_function @counted() {
  // CHECK: debug.count site(3)
  debug.count site(3)
}
pl.kernel @caller() {
  // CHECK: pl.call @counted() {debug.site = 4 : i64}
  pl.call @counted() {debug.site = 4 : i64}
}
