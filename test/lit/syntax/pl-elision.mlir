// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

pl.vector_function @body(%t: !pl.tile<8x64xf32, vec>) { }

pl.kernel @elision(%y: !pl.tensor<8x64xf32>, %n: i64, %is_safe: i1) {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  // CHECK:      pl.call @body(%a) borrows
  // CHECK-NEXT: pl.recall_tiles
  // CHECK-NEXT: pl.expect_store %a, %y[%n, %n] in_tiles borrows
  // CHECK-NEXT: pl.guard_store %a, %is_safe
  // CHECK-NEXT: pl.fused {
  // CHECK-NEXT:   pl.exp %a, %a
  // CHECK-NEXT: }
  // CHECK-NEXT: pl.store_tile %a, %y[%n, %n] borrows
  pl.call @body(%a) borrows
  pl.recall_tiles
  pl.expect_store %a, %y[%n, %n] in_tiles borrows
  pl.guard_store %a, %is_safe
  pl.fused {
    pl.exp %a, %a
  }
  pl.store_tile %a, %y[%n, %n] borrows
}
