// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @packs(
pl.vector_function @packs() {
  // CHECK: check.quirk kind(sparse_pack)
  check.quirk kind(sparse_pack)
  // CHECK: check.quirk kind(short_pack)
  check.quirk kind(short_pack)
}
