// RUN: pypto-opt %s --pl-find-affine-slots | filecheck %s

!tile = !pl.tile<1x64xf32, vec>
!ring = !pl.tile_group<3, !tile>
!halves = !pl.tile<1x128xf16, vec>

// docs:begin
// CHECK-LABEL: @evenly_spaced(
// CHECK:       pl.next %ring {hint.affine_slots = array<i64: 1024, 256>}
// CHECK-NEXT:  pl.slot %ring, %n {hint.affine_slots = array<i64: 1024, 256>}
pl.kernel @evenly_spaced(%n: i64) {
  %ring = pl.make_tile_group addrs([1024, 1280, 1536]) : !ring
  %next = pl.next %ring : !tile
  %chosen = pl.slot %ring, %n : !tile
}
// docs:end

// CHECK-LABEL: @descending_in_a_loop(
// CHECK:       pl.current %ring {hint.affine_slots = array<i64: 512, -256>}
// CHECK-NEXT:  pl.previous %ring {hint.affine_slots = array<i64: 512, -256>}
pl.kernel @descending_in_a_loop(%n: i64) {
  %ring = pl.make_tile_group addrs([512, 256, 0]) : !ring
  scf.for %i = %n to %n step %n : i64 {
    %current = pl.current %ring : !tile
    %previous = pl.previous %ring : !tile
  }
}

// CHECK-LABEL: @one_slot(
// CHECK:       pl.next %ring {hint.affine_slots = array<i64: 768, 0>}
pl.kernel @one_slot() {
  %ring = pl.make_tile_group addrs([768]) : !pl.tile_group<1, !tile>
  %next = pl.next %ring : !tile
}

// CHECK-LABEL: @view_has_the_same_addresses(
// CHECK:       pl.next %view {hint.affine_slots = array<i64: 0, 512>}
pl.kernel @view_has_the_same_addresses() {
  %ring = pl.make_tile_group addrs([0, 512, 1024]) : !ring
  %view = pl.reinterpret %ring : !pl.tile_group<3, !halves>
  %next = pl.next %view : !halves
}

// No address below is known.
// CHECK-LABEL: @last_slot_is_out_of_step(
// CHECK-NOT:   hint.
pl.kernel @last_slot_is_out_of_step() {
  %ring = pl.make_tile_group addrs([0, 256, 1024]) : !ring
  %next = pl.next %ring : !tile
}

pl.kernel @group_chosen_at_run_time(%n: i64, %flag: i1) {
  %low = pl.make_tile_group addrs([0, 256, 512]) : !ring
  %high = pl.make_tile_group addrs([1024, 1280, 1536]) : !ring
  %either = arith.select %flag, %low, %high : !ring
  %view = pl.reinterpret %either : !pl.tile_group<3, !halves>
  %selected = pl.next %either : !tile
  %viewed = pl.next %view : !halves
  %last = scf.for %i = %n to %n step %n iter_args(%ring = %low) -> (!ring) : i64 {
    %carried = pl.next %ring : !tile
    scf.yield %high : !ring
  }
}
