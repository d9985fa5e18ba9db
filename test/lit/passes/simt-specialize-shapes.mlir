// RUN: pypto-opt %s --simt-specialize-shapes --split-input-file | filecheck %s

// docs:begin
// CHECK:       simt.func @place.block_64x1x1(
// CHECK-NEXT:    %x = simt.linear_thread_idx
// CHECK-NEXT:    %y = arith.constant 0 : i32
// CHECK-NOT:   simt.func
// CHECK:       simt.launch @place.block_64x1x1(
simt.func @place(%out: !pl.tensor<1xi32>, %i: i64) max_threads(64) {
  %x = simt.thread_idx axis(x) : i32
  %y = simt.thread_idx axis(y) : i32
  %sum = arith.addi %x, %y : i32
  simt.store %out[%i], %sum
}
pl.kernel @constant(%out: !pl.tensor<1xi32>, %i: i64) {
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  simt.launch @place(%out, %i) threads(%c64, %c1, %c1)
}
// docs:end

// -----

// CHECK:       simt.func @row.whole_warps(
// CHECK:         arith.constant -32 : i32
// CHECK:       simt.func @row(
// CHECK:       scf.if
// CHECK-NEXT:    simt.launch @row.whole_warps(
// CHECK-NEXT:  } else {
// CHECK-NEXT:    simt.launch @row(
simt.func @row(%out: !pl.tensor<1xi32>, %i: i64) max_threads(64) {
  %y = simt.thread_idx axis(y) : i32
  simt.store %out[%i], %y
}
pl.kernel @at_run_time(%out: !pl.tensor<1xi32>, %n: i64) {
  simt.launch @row(%out, %n) threads(%n, %n, %n)
}

// -----

// A shuffle would refuse the constant 64.
// CHECK:       %[[SIZE:.*]] = arith.addi
// CHECK:       simt.shuffle %value, %[[SIZE]],
simt.func @shift(%value: i32) max_threads(64) {
  %size = simt.block_dim axis(x) : i32
  %moved = simt.shuffle %value, %size, %value kind(down) : i32
}
pl.kernel @too_far(%value: i32) {
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  simt.launch @shift(%value) threads(%c64, %c1, %c1)
}
