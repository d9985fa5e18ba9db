// What xDSL's own passes may do with our ops, given their effects, and what they must not.
// RUN: pypto-opt %s -p cse | filecheck %s --check-prefix=CSE
// RUN: pypto-opt %s -p 'pl.kernel(cse),pl.vector_function(cse)' | filecheck %s --check-prefix=CSE
// RUN: pypto-opt %s -p licm | filecheck %s --check-prefix=LICM
// RUN: pypto-opt %s -p dce | filecheck %s --check-prefix=DCE
// RUN: pypto-opt %s -p canonicalize | filecheck %s --check-prefix=DCE

!tile = !pl.tile<8x64xf32, vec>
!group = !pl.tile_group<2, !tile>
!reg = !vf.reg<f32>
!job = !pl.struct<"Job", row: i64>

// CSE-LABEL: @allocations_stay_apart(
// CSE:       pl.add %a, %b, %slice
// CSE-NEXT:  pl.add %a, %b, %other_slice
// CSE-NEXT:  pl.copy_struct %job, %other_job
// CSE-NEXT:  pl.set_stride %view[
// CSE-NEXT:  pl.set_stride %other_view[
pl.kernel @allocations_stay_apart(%p: !pl.ptr<f32>, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(0) : !tile
  %slice = pl.slice %a[%n, %n][%n, %n] : !tile
  %other_slice = pl.slice %a[%n, %n][%n, %n] : !tile
  %job = pl.make_struct : !job
  %other_job = pl.make_struct : !job
  %view = pl.make_tensor %p[][] : !pl.tensor<8x64xf32>
  %other_view = pl.make_tensor %p[][] : !pl.tensor<8x64xf32>
  pl.add %a, %b, %slice
  pl.add %a, %b, %other_slice
  pl.copy_struct %job, %other_job
  pl.set_stride %view[%n, %n]
  pl.set_stride %other_view[%n, %n]
}

// A read is reused across an op that may fault, but not across a write.
// CSE-LABEL: @valid_shapes(
// CSE:       pl.printf [%first, %first, %after]
pl.kernel @valid_shapes(%n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %first = pl.valid_shape %a axis(0) : i64
  pl.check_index %first, %n
  %again = pl.valid_shape %a axis(0) : i64
  pl.set_validshape %a[%n, %n]
  %after = pl.valid_shape %a axis(0) : i64
  pl.printf [%first, %again, %after] format("%d %d %d")
}

// CSE-LABEL: @cursors(
// CSE:       pl.add %current, %current, %later
// CSE-NEXT:  pl.add %next, %second_next, %slot
// CSE-NEXT:  pl.neg %slot, %slot
pl.kernel @cursors() {
  %c1 = arith.constant 1 : i64
  %g = pl.make_tile_group addrs([0, 2048]) : !group
  %current = pl.current %g : !tile
  %same = pl.current %g : !tile
  %slot = pl.slot %g, %c1 : !tile
  %next = pl.next %g : !tile
  %second_next = pl.next %g : !tile
  %later = pl.current %g : !tile
  %same_slot = pl.slot %g, %c1 : !tile
  pl.add %current, %same, %later
  pl.add %next, %second_next, %slot
  pl.neg %same_slot, %slot
}

pl.vector_function @clear() {
  vf.clear_spr
}
pl.vector_function @only_loads(%t: !tile, %n: i64) {
  %unused = vf.load_align %t, %n : !reg
}

// A call has the effects of its callee. Each read of a tensor may warn, or see another core's write.
// CSE-LABEL: @calls_and_memory(
// CSE:       pl.printf [%before, %before, %after, %value, %reread]
pl.kernel @calls_and_memory(%x: !pl.tensor<?xi64>, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %before = pl.get_spr : i64
  pl.call @only_loads(%a, %n)
  %same = pl.get_spr : i64
  pl.call @clear()
  %after = pl.get_spr : i64
  %value = pl.getval %x[%n] : i64
  %reread = pl.getval %x[%n] : i64
  pl.printf [%before, %same, %after, %value, %reread] format("%d %d %d %d %d")
}

// CSE-LABEL:  @registers(
// CSE:        vf.store_pair %t, %i, %sum, %sum
// LICM-LABEL: @registers(
// LICM-NEXT:  vf.create_mask
// LICM-NEXT:  vf.add
// LICM-NEXT:  vf.add
// LICM-NEXT:  scf.for
// LICM-NEXT:    vf.load_align
// LICM-NEXT:    vf.squeeze %x
// LICM-NEXT:    vf.squeeze_store
// LICM-NEXT:    vf.tally :
pl.vector_function @registers(%t: !tile, %x: !reg, %n: i64) {
  scf.for %i = %n to %n step %n : i64 {
    %all = vf.create_mask pattern(all) : !vf.mask<b32>
    %sum = vf.add %x, %x, %all : !reg
    %again = vf.add %x, %x, %all : !reg
    %loaded = vf.load_align %t, %n : !reg
    %kept = vf.squeeze %x, %all : !reg
    vf.squeeze_store %t, %kept
    %tally = vf.tally : !vf.tally
    vf.store_pair %t, %i, %sum, %again dist(intlv_b32)
  }
}

// The loop may have no trip, so nothing that can fault leaves it.
// LICM-LABEL: @invariants(
// LICM:       pl.make_tile_group
// LICM-NEXT:  pl.dim
// LICM-NEXT:  pl.floordiv %rows, %c1
// LICM-NEXT:  pl.slot %g, %c1
// LICM-NEXT:  scf.for
// LICM-NEXT:    pl.floordiv %rows, %n
// LICM-NEXT:    pl.slot %g, %n
// LICM-NEXT:    pl.make_tile
// LICM-NEXT:    pl.current
// LICM-NEXT:    pl.next
// LICM-NEXT:    pl.valid_shape
// LICM-NEXT:    pl.load
pl.kernel @invariants(%x: !pl.tensor<?x64xf32>, %n: i64) {
  %c1 = arith.constant 1 : i64
  %g = pl.make_tile_group addrs([0, 2048]) : !group
  scf.for %i = %c1 to %n step %c1 : i64 {
    %rows = pl.dim %x axis(0) : i64
    %total = pl.floordiv %rows, %c1 : i64
    %slot = pl.slot %g, %c1 : !tile
    %partial = pl.floordiv %rows, %n : i64
    %any_slot = pl.slot %g, %n : !tile
    %fresh = pl.make_tile addr(0) : !tile
    %current = pl.current %g : !tile
    %next = pl.next %g : !tile
    %valid = pl.valid_shape %slot axis(0) : i64
    pl.load %slot, %x[%n, %n]
  }
}

// DCE-LABEL: @unused_results(
// DCE-NEXT:  %g = pl.make_tile_group
// DCE-NEXT:  %next = pl.next %g
// DCE-NEXT:  %any_slot = pl.slot %g, %n
// DCE-NEXT:  %quotient = pl.floordiv %n, %n
// DCE-NEXT:  %value = pl.getval
// DCE-NEXT:  pl.call @only_loads
// DCE-NEXT:  pl.barrier
// DCE-NEXT:  pl.for %j = %n to %n step %n
// DCE:       pl.loop
// DCE:       pl.section cube
pl.kernel @unused_results(%x: !pl.tensor<?x64xf32>, %n: i64) {
  %c1 = arith.constant 1 : i64
  %a = pl.make_tile addr(0) : !tile
  %view = pl.make_tensor %x[][] : !pl.tensor<8xi32>
  %job = pl.make_struct : !job
  %valid = pl.valid_shape %a axis(0) : i64
  %ctrl = pl.get_ctrl start(53) end(53) : i64
  %total = pl.floordiv %n, %c1 : i64
  pl.for %i = %c1 to %c1 step %c1 {
    %twice = arith.addi %i, %i : i64
  }
  %g = pl.make_tile_group addrs([0, 2048]) : !group
  %current = pl.current %g : !tile
  %next = pl.next %g : !tile
  %any_slot = pl.slot %g, %n : !tile
  %quotient = pl.floordiv %n, %n : i64
  %value = pl.getval %x[%n] : f32
  pl.call @only_loads(%next, %n)
  pl.barrier pipe(all)
  pl.for %j = %n to %n step %n {
  }
  pl.loop {
  }
  pl.section cube {
  }
}
