// RUN: pypto-opt %s --convert-to-vector-llvm=cpu=%baseline-cpu | filecheck %s

// Float arithmetic with and without `hint.any_nan`, `hint.nonneg` and the hints of `vf.div`.

!reg = !vf.reg<f32>

// 2143289344 is 0x7FC00000.
// CHECK-LABEL: @pypto.function.canonical_nan(
// CHECK:       arith.constant dense<2143289344>
// CHECK:       %[[SUM:.*]] = arith.addf
// CHECK:       %[[IS_NAN:.*]] = arith.cmpf uno, %[[SUM]], %[[SUM]]
// CHECK:       arith.select %[[IS_NAN]], %{{.*}}, %[[SUM]]
// CHECK-NEXT:  llvm.return
pl.vector_function @canonical_nan(%x: !reg) {
  %sum = vf.add %x, %x : !reg
}

// CHECK-LABEL: @pypto.function.any_nan(
// CHECK-NEXT:  arith.addf {{.*}} : vector<64xf32>
// CHECK-NEXT:  llvm.return
pl.vector_function @any_nan(%x: !reg) {
  %sum = vf.add %x, %x {hint.any_nan} : !reg
}

// CHECK-LABEL: @pypto.function.maximum(
// CHECK-NEXT:  "llvm.maximum"
// CHECK-NEXT:  llvm.return
pl.vector_function @maximum(%x: !reg, %y: !reg) {
  %larger = vf.max %x, %y {hint.any_nan} : !reg
}

// CHECK-LABEL: @pypto.function.maximum_without_signs(
// CHECK-NOT:   llvm.maximum
// CHECK:       arith.maxsi {{.*}} : vector<64xi32>
// CHECK-NOT:   llvm.maximum
// CHECK:       llvm.return
pl.vector_function @maximum_without_signs(%x: !reg, %y: !reg) {
  %larger = vf.max %x, %y {hint.any_nan, hint.nonneg} : !reg
}

// Signed floats are first turned into integer keys that are in order.
// CHECK-LABEL: @pypto.function.reduction(
// CHECK:       arith.select {{.*}} vector<64xi32>
// CHECK:       arith.maxsi {{.*}} : vector<32xi32>
pl.vector_function @reduction(%x: !reg) {
  %largest = vf.reduce_max %x : !reg
}

// CHECK-LABEL: @pypto.function.reduction_without_signs(
// CHECK-NOT:   arith.select
// CHECK:       arith.maxsi {{.*}} : vector<32xi32>
pl.vector_function @reduction_without_signs(%x: !reg) {
  %largest = vf.reduce_max %x {hint.nonneg} : !reg
}

// Each select flushes subnormals: those of both operands, and those of the quotient.
// CHECK-LABEL: @pypto.function.division(
// CHECK-NOT:   scf.if
// CHECK:       %[[X:.*]] = arith.select
// CHECK:       %[[Y:.*]] = arith.select
// CHECK-NEXT:  %[[QUOTIENT:.*]] = arith.divf %[[X]], %[[Y]]
// CHECK:       arith.select %{{.*}}, %{{.*}}, %[[QUOTIENT]]
// CHECK-NEXT:  llvm.return
pl.vector_function @division(%x: !reg, %y: !reg) {
  %quotient = vf.div %x, %y {hint.any_nan} : !reg
}

// Only a tiny divisor has the operands flushed, and nothing flushes the quotient.
// CHECK-LABEL: @pypto.function.narrowed_division(
// CHECK-SAME:  %[[X:[0-9]+]]: vector<64xf32>, %[[Y:[0-9]+]]: vector<64xf32>)
// CHECK-NOT:   arith.select
// CHECK:       scf.if
// CHECK:       } else {
// CHECK-NEXT:    scf.yield %[[X]], %[[Y]]
// CHECK-NEXT:  }
// CHECK-NEXT:  arith.divf
// CHECK-NEXT:  llvm.return
pl.vector_function @narrowed_division(%x: !reg, %y: !reg) {
  %quotient = vf.div %x, %y {hint.any_nan, hint.narrowed} : !reg
}

// CHECK-LABEL: @pypto.function.division_by_an_invariant(
// CHECK-SAME:  %[[X:[0-9]+]]: vector<64xf32>, %[[Y:[0-9]+]]: vector<64xf32>)
// CHECK-NOT:   arith.select
// CHECK:       %[[IS_RARE:.*]] = llvm.call_intrinsic "llvm.expect"
// CHECK-NEXT:  scf.if %[[IS_RARE]]
// CHECK:       } else {
// CHECK-NEXT:    %[[QUOTIENT:.*]] = arith.divf %[[X]], %[[Y]]
// CHECK-NEXT:    scf.yield %[[QUOTIENT]]
pl.vector_function @division_by_an_invariant(%x: !reg, %y: !reg) {
  %quotient = vf.div %x, %y {hint.any_nan, hint.invariant_divisor} : !reg
}
