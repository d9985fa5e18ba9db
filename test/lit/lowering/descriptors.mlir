// RUN: pypto-opt %s --convert-to-vector-llvm=cpu=%baseline-cpu | filecheck %s

// Valid shapes, strides and the addresses of slots are loaded, unless a hint makes them constants.

!tile = !pl.tile<8x64xf32, vec, valid_shape = [7, 64]>
!ring = !pl.tile_group<2, !tile>
!tensor = !pl.tensor<?x64xf32>

pl.vector_function @takes_a_number(%n: i64) { }
pl.vector_function @takes_a_tile(%t: !tile) { }

// CHECK-LABEL: @pypto.function.valid_shape(
// CHECK-SAME:  %[[DESCRIPTOR:[0-9]+]]: !llvm.ptr)
// CHECK:       %[[ROWS:.*]] = llvm.load %[[DESCRIPTOR]]
// CHECK:       llvm.call @pypto.function.takes_a_number(%{{.*}}, %[[ROWS]])
func.func @valid_shape(%t: !tile) {
  %rows = pl.valid_shape %t axis(0) : i64
  pl.call @takes_a_number(%rows)
  func.return
}

// CHECK-LABEL: @pypto.function.constant_valid_shape(
// CHECK:       %[[ROWS:.*]] = arith.constant 7 : i64
// CHECK-NOT:   llvm.load
// CHECK:       llvm.call @pypto.function.takes_a_number(%{{.*}}, %[[ROWS]])
func.func @constant_valid_shape(%t: !tile) attributes {hint.constant_descriptor = array<i64: 0>} {
  %rows = pl.valid_shape %t axis(0) : i64
  pl.call @takes_a_number(%rows)
  func.return
}

// The hint names only the tile, so the steps that `pl.set_stride` may have given are loaded.
// CHECK-LABEL: @pypto.function.strides(
// CHECK:       llvm.load
// CHECK:       arith.select
// CHECK:       llvm.call @pypto.{{.*}}copy
func.func @strides(%t: !tile, %x: !tensor, %n: i64) attributes {hint.constant_descriptor = array<i64: 0>} {
  pl.load %t, %x[%n, %n]
  func.return
}

// CHECK-LABEL: @pypto.function.constant_strides(
// CHECK-NOT:   llvm.load
// CHECK:       llvm.call @pypto.{{.*}}copy
func.func @constant_strides(%t: !tile, %x: !tensor, %n: i64) attributes {hint.constant_descriptor = array<i64: 0, 1>} {
  pl.load %t, %x[%n, %n]
  func.return
}

// CHECK-LABEL: @pypto.function.slot(
// CHECK:       %[[ADDRESS:.*]] = llvm.load
// CHECK:       llvm.call @pypto.function.takes_a_tile(%{{.*}}, %[[ADDRESS]], %{{.*}})
func.func @slot(%ring: !ring, %n: i64) {
  %t = pl.slot %ring, %n : !tile
  pl.call @takes_a_tile(%t)
  func.return
}

// CHECK-LABEL: @pypto.function.affine_slot(
// CHECK-SAME:  %[[N:[0-9]+]]: i64)
// CHECK-DAG:   %[[FIRST:.*]] = arith.constant 1024 : i64
// CHECK-DAG:   %[[STEP:.*]] = arith.constant 2048 : i64
// CHECK:       %[[OFFSET:.*]] = arith.muli %[[N]], %[[STEP]]
// CHECK-NEXT:  %[[ADDRESS:.*]] = arith.addi %[[OFFSET]], %[[FIRST]]
// CHECK:       llvm.call @pypto.function.takes_a_tile(%{{.*}}, %[[ADDRESS]], %{{.*}})
func.func @affine_slot(%ring: !ring, %n: i64) {
  %t = pl.slot %ring, %n {hint.affine_slots = array<i64: 1024, 2048>} : !tile
  pl.call @takes_a_tile(%t)
  func.return
}
