// RUN: pypto-opt %s --simt-expand-positions | filecheck %s

// docs:begin
// CHECK-LABEL: @column
// CHECK:       %[[WIDTH:.*]] = simt.block_dim axis(x)
// CHECK:       %[[WARP:.*]] = simt.warp_idx
// CHECK:       %[[FIRST:.*]] = arith.muli %[[WARP]]
// CHECK-NEXT:  %[[LINEAR:.*]] = simt.ramp %[[FIRST]] stride(1) : i32
// CHECK-NEXT:  %x = pl.mod %[[LINEAR]], %[[WIDTH]] unsigned
simt.func @column(%out: !pl.tensor<1xi32>, %i: i64) max_threads(64) {
  %x = simt.thread_idx axis(x) : i32
  simt.store %out[%i], %x
}
// docs:end

// CHECK-LABEL: @lane
// CHECK-NEXT:  %[[ZERO:.*]] = arith.constant 0 : i32
// CHECK-NEXT:  %lane = simt.ramp %[[ZERO]] stride(1)
simt.func @lane(%out: !pl.tensor<1xi32>, %i: i64) max_threads(64) {
  %lane = simt.lane_id : i32
  simt.store %out[%i], %lane
}
