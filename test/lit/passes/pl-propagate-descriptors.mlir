// RUN: pypto-opt %s --pl-propagate-descriptors | filecheck %s

// The hint lists an op's results, and then its block arguments, by number. Only values that are
// used get it. A pattern that ends in ':' or '{' shows that an op has no hint.

!tile = !pl.tile<8x64xf32, vec>
!ring = !pl.tile_group<2, !tile>
!tensor = !pl.tensor<?x64xf32>

// docs:begin
// CHECK-LABEL: @one_tile_changes(
// CHECK-SAME:  attributes {hint.constant_descriptor = array<i64: 0>}
// CHECK-NEXT:  %whole = pl.make_tile addr(0) {hint.constant_descriptor = array<i64: 0>}
// CHECK-NEXT:  %tail = pl.make_tile addr(2048) :
pl.kernel @one_tile_changes(%x: !tensor, %n: i64) {
  %whole = pl.make_tile addr(0) : !tile
  %tail = pl.make_tile addr(2048) : !tile
  pl.set_validshape %tail[%n, %n]
  pl.load %whole, %x[%n, %n]
  pl.load %tail, %x[%n, %n]
}
// docs:end

// The change is seen by the op before it, on the next trip.
// CHECK-LABEL: @changed_later_in_a_loop(
// CHECK-NEXT:  pl.make_tile addr(0) :
pl.kernel @changed_later_in_a_loop(%n: i64) {
  %a = pl.make_tile addr(0) : !tile
  scf.for %i = %n to %n step %n : i64 {
    pl.exp %a, %a
    pl.set_validshape %a[%i, %i]
  }
}

// A change through one name reaches each tile that it may stand for, and their other names.
// CHECK-LABEL: @changed_through_another_name(
// CHECK-NEXT:  %a = pl.make_tile addr(0) :
// CHECK-NEXT:  %b = pl.make_tile addr(2048) :
// CHECK-NEXT:  %c = pl.make_tile addr(4096) {hint.constant_descriptor
// CHECK-NOT:   hint.
pl.kernel @changed_through_another_name(%n: i64, %flag: i1) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  %c = pl.make_tile addr(4096) : !tile
  %a_or_b = arith.select %flag, %a, %b : !tile
  %b_or_c = scf.if %flag -> (!tile) {
    scf.yield %b : !tile
  } else {
    scf.yield %c : !tile
  }
  pl.set_validshape %a_or_b[%n, %n]
  pl.exp %b_or_c, %c
}

// Results 0 and 1, the counter 2, and the carried values 3 and 4.
// CHECK-LABEL: @carried_by_a_loop(
// CHECK-NEXT:  %a = pl.make_tile addr(0) {hint.constant_descriptor
// CHECK-NEXT:  %b = pl.make_tile addr(2048) :
// CHECK:       } {hint.constant_descriptor = array<i64: 1, 4>}
pl.kernel @carried_by_a_loop(%n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  pl.set_validshape %b[%n, %n]
  %p, %q = scf.for %i = %n to %n step %n iter_args(%a_then_b = %a, %always_a = %a) -> (!tile, !tile) : i64 {
    pl.exp %a_then_b, %always_a
    scf.yield %b, %always_a : !tile, !tile
  }
  pl.exp %p, %q
}

// CHECK-LABEL: @changed_through_a_cell(
// CHECK-NOT:   hint.
pl.kernel @changed_through_a_cell(%n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %cell = pl.cell : !pl.cell<!tile>
  pl.set %cell, %a
  %held = pl.get %cell : !tile
  pl.set_validshape %held[%n, %n]
}

// Two picks may give the same slot.
// CHECK-LABEL: @groups(
// CHECK:       %of_changed_group = pl.next %first :
// CHECK:       %beside_changed_slot = pl.slot %second, %n :
// CHECK:       %untouched = pl.next %third {hint.constant_descriptor
pl.kernel @groups(%n: i64) {
  %first = pl.make_tile_group addrs([0, 2048]) : !ring
  %second = pl.make_tile_group addrs([0, 2048]) : !ring
  %third = pl.make_tile_group addrs([0, 2048]) : !ring
  pl.set_validshape %first[%n, %n]
  %changed_slot = pl.next %second : !tile
  pl.set_validshape %changed_slot[%n, %n]
  %of_changed_group = pl.next %first : !tile
  %beside_changed_slot = pl.slot %second, %n : !tile
  %untouched = pl.next %third : !tile
  pl.add %untouched, %of_changed_group, %beside_changed_slot
}

// A view has a descriptor of its own. A slice's does not start from its type.
// CHECK-LABEL: @views_of_tiles(
// CHECK-NEXT:  %a = pl.make_tile addr(0) {hint.constant_descriptor
// CHECK-NEXT:  %slice = pl.slice %a[%n, %n][%n, %n] :
// CHECK-NEXT:  %view = pl.reinterpret %slice {hint.constant_descriptor
pl.kernel @views_of_tiles(%n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %slice = pl.slice %a[%n, %n][%n, %n] : !tile
  %view = pl.reinterpret %slice : !tile
  pl.exp %view, %view
}

// Strides belong to a parameter, even if two are one array, and a view does not inherit them.
// CHECK-LABEL: @strides(
// CHECK-SAME:  attributes {hint.constant_descriptor = array<i64: 2>}
// CHECK:       %view = pl.make_tensor %x[%n][] {hint.constant_descriptor
pl.kernel @strides(%x: !tensor, %y: !tensor, %z: !tensor, %n: i64, %flag: i1) {
  %a = pl.make_tile addr(0) : !tile
  %either = arith.select %flag, %x, %y : !tensor
  pl.set_stride %either[%n, %n]
  %view = pl.make_tensor %x[%n][] : !tensor
  pl.load %a, %view[%n, %n]
  pl.store %a, %z[%n, %n]
}

// One call is enough to make a parameter variable. The other calls' tiles stay constant.
// CHECK-LABEL: @callee(
// CHECK-SAME:  attributes {hint.constant_descriptor = array<i64: 0>}
pl.vector_function @callee(%always_whole: !tile, %sometimes_a_tail: !tile) {
  %first = pl.valid_shape %always_whole axis(0) : i64
  %second = pl.valid_shape %sometimes_a_tail axis(0) : i64
}

// CHECK-LABEL: @caller(
// CHECK-NEXT:  %whole = pl.make_tile addr(0) {hint.constant_descriptor
pl.kernel @caller(%n: i64) {
  %whole = pl.make_tile addr(0) : !tile
  %tail = pl.make_tile addr(2048) : !tile
  pl.set_validshape %tail[%n, %n]
  pl.call @callee(%whole, %whole)
  pl.call @callee(%whole, %tail)
}
