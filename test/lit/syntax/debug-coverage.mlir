// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @edges(
simt.func @edges(%mask: i32) max_threads(32) {
  // CHECK: debug.cover edge(0)
  debug.cover edge(0)
  // CHECK: debug.cover active(%mask) edge(3)
  debug.cover active(%mask) edge(3)
}
