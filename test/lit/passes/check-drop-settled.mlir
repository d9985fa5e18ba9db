// RUN: pypto-opt %s -p check-traps,check-hazards,check-drop-settled | pypto-opt | filecheck %s

// docs:begin
// CHECK-LABEL: @asserts
// CHECK-NOT:  check.assert
// CHECK:      pl.pto_assert %is_short
// CHECK:      check.assert %is_small
// CHECK-NEXT: pl.pto_assert %is_small
pl.kernel @asserts(%x: !pl.tensor<8xi64>, %count: i64) {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %is_short = arith.cmpi slt, %count, %c8 : i64
  pl.pto_assert %is_short[] source("count < 8")
  %element = pl.getval %x[%c0] : i64
  %is_small = arith.cmpi slt, %element, %c8 : i64
  pl.pto_assert %is_small[] source("x[0] < 8")
}
// docs:end

// The log has state, and goes. The counts come from memory, so their trap stays.
// CHECK-LABEL: @shift
// CHECK-NEXT: arith.constant
// CHECK-NEXT: vf.load_align
// CHECK-NEXT: vf.shift_left
// CHECK-NEXT: check.shift_counts %counts
// CHECK-NEXT: vf.store_align
// CHECK-NEXT: }
// CHECK-LABEL: @caller
pl.vector_function @shift(%tile: !pl.tile<1x64xi32, vec>) {
  %c0 = arith.constant 0 : i64
  %counts = vf.load_align %tile, %c0 : !vf.reg<i32>
  %shifted = vf.shift_left %counts, %counts : !vf.reg<i32>
  vf.store_align %tile, %c0, %shifted
}
pl.kernel @caller(%x: !pl.tensor<1x64xi32>) {
  %c0 = arith.constant 0 : i64
  %tile = pl.make_tile addr(0) : !pl.tile<1x64xi32, vec>
  pl.load %tile, %x[%c0, %c0]
  pl.call @shift(%tile)
}
