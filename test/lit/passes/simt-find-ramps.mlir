// RUN: pypto-opt %s --simt-expand-positions --simt-find-ramps | filecheck %s

// docs:begin
// CHECK-LABEL: @by_rows
// CHECK:       %row = pl.floordiv %[[FIRST:.*]], %c64
// CHECK:       %[[BASE:.*]] = pl.mod %[[FIRST]], %c64
// CHECK-NEXT:  %column = simt.ramp %[[BASE]] stride(1) : i64
// CHECK-NEXT:  simt.store %out[%row, %column]
simt.func @by_rows(%out: !pl.tensor<4x64xf32>, %value: f32) max_threads(256) {
  %c64 = arith.constant 64 : i64
  %thread = simt.linear_thread_idx : i32
  %i = pl.convert %thread unsigned : i64
  %row = pl.floordiv %i, %c64 : i64
  %column = pl.mod %i, %c64 : i64
  simt.store %out[%row, %column], %value
}
// docs:end

// Some lanes may wrap, so the widening must see them all.
// CHECK-LABEL: @unaligned
// CHECK:       %sum = simt.ramp
// CHECK-NEXT:  %i = pl.convert %sum unsigned
simt.func @unaligned(%out: !pl.tensor<64xi32>, %offset: i32) max_threads(32) {
  %lane = simt.lane_id : i32
  %sum = arith.addi %lane, %offset : i32
  %i = pl.convert %sum unsigned : i64
  simt.store %out[%i], %offset
}

// CHECK-LABEL: @loop
// CHECK:       scf.while
// CHECK-NEXT:    simt.ramp %{{.*}} stride(2)
// CHECK:       ^bb0(%[[BASE:.*]]: i64):
// CHECK-NEXT:    %[[I:.*]] = simt.ramp %[[BASE]] stride(2)
// CHECK-NEXT:    simt.store %out[%[[I]]]
// CHECK-NEXT:    %[[NEXT:.*]] = arith.addi %[[BASE]], %step
// CHECK-NEXT:    scf.yield %[[NEXT]]
simt.func @loop(%out: !pl.tensor<64xi64>, %stop: i64, %step: i64) max_threads(32) {
  %lane = simt.lane_id : i32
  %wide = pl.convert %lane : i64
  %start = arith.addi %wide, %wide : i64
  %end = scf.while (%at = %start) : (i64) -> i64 {
    %more = arith.cmpi slt, %at, %stop : i64
    scf.condition(%more) %at : i64
  } do {
  ^bb0(%i: i64):
    simt.store %out[%i], %step
    %next = arith.addi %i, %step : i64
    scf.yield %next : i64
  }
}
