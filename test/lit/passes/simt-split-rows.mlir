// RUN: pypto-opt %s --simt-split-rows | filecheck %s

!matrix = !pl.tensor<8x100xi64>

// docs:begin
// CHECK-LABEL: @flat_index
// CHECK:       scf.if
// CHECK:         scf.while
// CHECK:         ^bb0(%[[ROW:.*]]: i64):
// CHECK:           %[[COLUMN:.*]] = simt.ramp
// CHECK:           scf.if
// CHECK-NEXT:        simt.store %out[%[[ROW]], %[[COLUMN]]], %i
// CHECK:       pl.floordiv %i, %n
// CHECK-NEXT:  pl.mod %i, %n
// CHECK-NEXT:  simt.store
simt.func @flat_index(%out: !matrix, %first: i64, %n: i64) max_threads(32) {
  %i = simt.ramp %first stride(1) : i64
  %row = pl.floordiv %i, %n : i64
  %column = pl.mod %i, %n : i64
  simt.store %out[%row, %column], %i
}
// docs:end

// CHECK-LABEL: @lanes_see_each_other
// CHECK-NOT:   scf.
simt.func @lanes_see_each_other(%out: !matrix, %first: i64, %n: i64, %x: i32) max_threads(32) {
  %i = simt.ramp %first stride(1) : i64
  %column = pl.mod %i, %n : i64
  %sum = simt.reduce %x kind(add) : i32
  %wide = pl.convert %sum : i64
  simt.store %out[%first, %column], %wide
}

simt.func @short_rows(%out: !matrix, %first: i64) max_threads(32) {
  %c31 = arith.constant 31 : i64
  %i = simt.ramp %first stride(1) : i64
  %column = pl.mod %i, %c31 : i64
  simt.store %out[%first, %column], %i
}
