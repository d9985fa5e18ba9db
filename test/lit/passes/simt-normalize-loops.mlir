// RUN: pypto-opt %s --simt-normalize-loops | filecheck %s

// docs:begin
// CHECK-LABEL: @fill
// CHECK-NEXT:  pl.check_range %start, %stop, %step
// CHECK-NEXT:  scf.while (%[[I:.*]] = %start) : (i64) -> i64 {
// CHECK-NEXT:    %[[MORE:.*]] = arith.cmpi slt, %[[I]], %stop
// CHECK-NEXT:    scf.condition(%[[MORE]]) %[[I]]
// CHECK:         simt.store %out[%i], %i
// CHECK-NEXT:    %[[NEXT:.*]] = arith.addi %i, %step
// CHECK-NEXT:    scf.yield %[[NEXT]] : i64
simt.func @fill(%out: !pl.tensor<64xi64>, %start: i64, %stop: i64, %step: i64) max_threads(32) {
  %unused = scf.for %i = %start to %stop step %step iter_args(%sum = %start) -> (i64) : i64 {
    simt.store %out[%i], %i
    %more = arith.addi %sum, %i : i64
    scf.yield %more : i64
  }
}
// docs:end

// CHECK-LABEL: @cannot_overflow
// CHECK-NOT:   pl.check_range
// CHECK:       scf.while
simt.func @cannot_overflow(%start: i64, %stop: i64) max_threads(32) {
  %c1 = arith.constant 1 : i64
  scf.for %i = %start to %stop step %c1 : i64 {
    simt.nop cycles(0)
  }
}
