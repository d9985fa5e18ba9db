// RUN: pypto-opt %s --simt-peel-loops | filecheck %s

// docs:begin
// CHECK-LABEL: @fill
// CHECK:       %[[SPAN:.*]] = arith.constant 31 : i64
// CHECK-NEXT:  %[[BOUND:.*]] = arith.subi %{{.*}}, %[[SPAN]]
// CHECK-NEXT:  %[[REST:.*]] = scf.while (%[[BASE:.*]] = %first)
// CHECK-NEXT:    arith.cmpi slt, %[[BASE]], %[[BOUND]]
// CHECK:         simt.store
// CHECK:       scf.while (%{{.*}} = %[[REST]])
// CHECK-NEXT:    simt.ramp
// CHECK:         simt.store
simt.func @fill(%out: !pl.tensor<100xi64>, %first: i64, %n: i64, %step: i64) max_threads(32) {
  %end = scf.while (%base = %first) : (i64) -> i64 {
    %at = simt.ramp %base stride(1) : i64
    %more = arith.cmpi slt, %at, %n : i64
    scf.condition(%more) %base : i64
  } do {
  ^bb0(%old: i64):
    %i = simt.ramp %old stride(1) : i64
    simt.store %out[%i], %n
    %next = arith.addi %old, %step : i64
    scf.yield %next : i64
  }
}
// docs:end

// Warps would meet at different copies of the barrier.
// CHECK-LABEL: @with_a_barrier
// CHECK:       scf.while
// CHECK-NOT:   scf.while
simt.func @with_a_barrier(%first: i64, %n: i64) max_threads(64) {
  %end = scf.while (%base = %first) : (i64) -> i64 {
    %at = simt.ramp %base stride(1) : i64
    %more = arith.cmpi slt, %at, %n : i64
    scf.condition(%more) %base : i64
  } do {
  ^bb0(%old: i64):
    simt.barrier scope(block)
    %next = arith.addi %old, %n : i64
    scf.yield %next : i64
  }
}
