// RUN: pypto-opt %s --convert-to-vector-llvm=cpu=%baseline-cpu | filecheck %s

// CHECK-LABEL: @pypto.function.covered(
// CHECK:       %[[EDGE:.*]] = arith.constant 3 : i64
// CHECK:       llvm.call @[[MARK:pypto.debug.coverage.mark[^(]*]](%{{.*}}, %[[EDGE]])

// A launch may have no map, and a byte that is set is not stored again.
// CHECK:       llvm.func internal @[[MARK]](
// CHECK:       scf.if
// CHECK:         llvm.load {{.*}} -> i8
// CHECK:         scf.if
// CHECK-NEXT:      llvm.store {{.*}} : i8, !llvm.ptr
pl.vector_function @covered() {
  debug.cover edge(3)
}
