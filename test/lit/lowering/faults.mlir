// RUN: pypto-opt %s --convert-to-vector-llvm=cpu=%baseline-cpu | filecheck %s

// The module lists each message with its location. Native code reports only a number from 1 on.
// CHECK:      pypto.sites = [
// CHECK-SAME: index {0}{{.*}}", loc("first.py":10:4)]
// CHECK-SAME: integer division by zero{{.*}}", loc("second.py":20:8)]]

// A check is a branch to a call, so the code around it stays structured.
// CHECK-LABEL: @pypto.function.checks(
// CHECK-SAME:  %[[CORE:[0-9]+]]: !llvm.ptr, %[[INDEX:[0-9]+]]: i64,
// CHECK-DAG:   %[[FIRST:.*]] = arith.constant 1 : i64
// CHECK-DAG:   %[[SECOND:.*]] = arith.constant 2 : i64
// CHECK:       scf.if
// CHECK-NEXT:    llvm.call @[[FAULT:pypto[^(]*\.fault\.[^(]*]](%[[CORE]], %[[FIRST]], %[[INDEX]],
// CHECK-NEXT:  }
// CHECK:       llvm.call @[[FAULT]](%[[CORE]], %[[SECOND]],
// The same message at the same place is the same site.
// CHECK:       llvm.call @[[FAULT]](%[[CORE]], %[[FIRST]],
// CHECK:       llvm.return

// The callee is cold, and leaves for the entry point.
// CHECK:       llvm.func internal @[[FAULT]]({{.*}}"noreturn", "cold", "noinline"
// CHECK:       llvm.call @_longjmp(
// CHECK-NEXT:  llvm.return
pl.vector_function @checks(%index: i64, %length: i64) {
  pl.check_index %index, %length loc("first.py":10:4)
  %quotient = pl.floordiv %index, %length : i64 loc("second.py":20:8)
  pl.check_index %length, %index loc("first.py":10:4)
}
