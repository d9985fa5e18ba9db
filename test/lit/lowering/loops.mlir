// RUN: pypto-opt %s --convert-to-vector-llvm=cpu=%baseline-cpu | filecheck %s

// A kernel's loops already work on whole registers, so LLVM may neither unroll nor vectorise them.

// With no known range, the last increment is checked: a counter that wrapped might never stop.
// CHECK-LABEL: @pypto.function.any_range(
// CHECK:       arith.remui
// CHECK:       llvm.call @pypto.{{.*}}.fault.
// CHECK:       scf.for
// CHECK-NEXT:  } {loop_annotation = #llvm.loop_annotation<disableNonforced = true>}
pl.vector_function @any_range(%start: i64, %stop: i64, %step: i64) {
  scf.for %i = %start to %stop step %step : i64 { }
}

// CHECK-LABEL: @pypto.function.known_range(
// CHECK:       %[[HIGHEST:.*]] = arith.constant 65535
// CHECK-NOT:   arith.remui
// CHECK:       scf.for %[[I:[0-9]+]] =
// CHECK-NEXT:    %[[FITS:.*]] = arith.cmpi ule, %[[I]], %[[HIGHEST]]
// CHECK-NEXT:    "llvm.assume"(%[[FITS]])
// CHECK-NEXT:  } {loop_annotation = #llvm.loop_annotation<disableNonforced = true>}
pl.vector_function @known_range(%start: i64, %stop: i64, %step: i64) {
  scf.for %i = %start to %stop step %step : i64 { } {hint.counter_range = array<i64: 0, 65535>}
}

// CHECK-LABEL: @pypto.function.step_of_one(
// CHECK-NOT:   scf.if
// CHECK:       scf.for
pl.vector_function @step_of_one(%start: i64, %stop: i64) {
  %c1 = arith.constant 1 : i64
  scf.for %i = %start to %stop step %c1 : i64 { }
}

// CHECK-LABEL: @pypto.function.while_loop(
// CHECK:       scf.while
// CHECK:       } attributes {loop_annotation = #llvm.loop_annotation<disableNonforced = true>}
pl.vector_function @while_loop(%again: i1) {
  scf.while () : () -> () {
    scf.condition(%again)
  } do {
    scf.yield
  }
}
