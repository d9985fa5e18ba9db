// RUN: pypto-opt %s --convert-to-vector-llvm=cpu=%baseline-cpu | filecheck %s

// A tile op is one call, which is given the op's elementwise loop. The module holds each loop once.

!tile = !pl.tile<8x64xf32, vec>

// CHECK-LABEL: @pypto.function.twice(
// CHECK-NOT:   llvm.call
// CHECK:       %[[FIRST:.*]] = llvm.mlir.addressof @[[EXP:pypto[^ ]*pl\.exp[^ ]*]]
// CHECK-NEXT:  llvm.call @[[RUN_LOOP:[^(]*]](%{{[0-9]+}}, %[[FIRST]],
// CHECK-NOT:   llvm.call
// CHECK:       %[[SECOND:.*]] = llvm.mlir.addressof @[[EXP]] :
// CHECK-NEXT:  llvm.call @[[RUN_LOOP]](%{{[0-9]+}}, %[[SECOND]],
// CHECK-NEXT:  llvm.return
// CHECK:       llvm.func internal @[[EXP]](
// CHECK-NOT:   llvm.func internal @{{[^(]*pl\.exp}}
func.func @twice(%a: !tile, %b: !tile) {
  pl.exp %a, %b
  pl.exp %b, %a
  func.return
}

// A fused run is one loop. If the valid shapes differ or the tiles overlap, each op runs alone.
// CHECK-LABEL: @pypto.function.fused(
// CHECK:       %[[SUCCEEDED:.*]] = scf.if
// CHECK-NEXT:    llvm.mlir.addressof @[[BOTH:pypto[^ ]*pl\.mul[^ ]*pl\.add[^ ]*]]
// CHECK-NEXT:    llvm.call
// CHECK-NEXT:    scf.yield
// CHECK:       %[[FAILED:.*]] = arith.xori %[[SUCCEEDED]]
// CHECK-NEXT:  scf.if %[[FAILED]]
// CHECK:         llvm.mlir.addressof @pypto{{[^ ]*}}pl.mul.
// CHECK-NEXT:    llvm.call
// CHECK:         llvm.mlir.addressof @pypto{{[^ ]*}}pl.add.
// CHECK-NEXT:    llvm.call
// CHECK-NEXT:  }
// CHECK-NEXT:  llvm.return

// The product reaches the sum in a register.
// CHECK:       llvm.func internal @[[BOTH]](
// CHECK:       %[[PRODUCT:.*]] = arith.mulf
// CHECK-NOT:   llvm.store
// CHECK:       arith.addf %[[PRODUCT]],
func.func @fused(%a: !tile, %b: !tile) {
  pl.fused {
    pl.mul %a, %b, %b
    pl.add %a, %a, %b
  }
  func.return
}
