// RUN: pypto-opt %s --pl-forward-stores | filecheck %s

!tile = !pl.tile<8x64xf32, vec>
!tensor = !pl.tensor<?x64xf32>

pl.vector_function @fill(%dst: !tile) {
  %c0 = arith.constant 0 : i64
  %zero = pl.zero : !vf.reg<f32>
  vf.store_align %dst, %c0, %zero
}

// docs:begin
// CHECK-LABEL: @offsets_move_up
pl.kernel @offsets_move_up(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  // CHECK:      %row = arith.addi
  // CHECK-NEXT: %[[TO:.*]] = pl.expect_store %a, %y[%row, %n] in_tiles borrows : !pl.destination
  // CHECK-NEXT: pl.compute_into [%[[TO]]] {
  // CHECK-NEXT:   pl.exp %a, %a
  // CHECK-NEXT: }
  // CHECK-NEXT: pl.store_tile %a, %y[%row, %n] borrows
  pl.exp %a, %a
  %row = arith.addi %n, %n : i64
  pl.store_tile %a, %y[%row, %n] borrows
}
// docs:end

// CHECK-LABEL: @valid_shape_moves_over_a_call
pl.kernel @valid_shape_moves_over_a_call(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  // CHECK:      pl.set_validshape
  // CHECK-NEXT: pl.expect_store
  // CHECK-NEXT: pl.compute_into
  // CHECK-NEXT: pl.call
  pl.call @fill(%a) borrows
  pl.set_validshape %a[%n, %n]
  pl.store %a, %y[%n, %n] borrows
}

// CHECK-LABEL: @valid_shape_changes_after_a_tile_op
// CHECK-NOT: pl.expect_store
pl.kernel @valid_shape_changes_after_a_tile_op(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  pl.exp %a, %a
  pl.set_validshape %a[%n, %n]
  pl.store %a, %y[%n, %n] borrows
}

// The two arguments may be one array.
// CHECK-LABEL: @tensor_read_in_between
// CHECK-NOT: pl.expect_store
pl.kernel @tensor_read_in_between(%x: !tensor, %y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  pl.exp %a, %a
  pl.load %b, %x[%n, %n] borrows
  pl.store %a, %y[%n, %n] borrows
}

// CHECK-LABEL: @tile_read_again_later
// CHECK-NOT: pl.expect_store
pl.kernel @tile_read_again_later(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  pl.exp %a, %a
  pl.store %a, %y[%n, %n] borrows
  pl.exp %b, %a
}

// CHECK-LABEL: @store_may_not_happen
// CHECK-NOT: pl.expect_store
pl.kernel @store_may_not_happen(%y: !tensor, %n: i64, %wanted: i1) {
  %a = pl.make_tile addr(0) : !tile
  pl.exp %a, %a
  scf.if %wanted {
    pl.store %a, %y[%n, %n] borrows
  }
}

// CHECK-LABEL: @tile_is_only_a_source
// CHECK-NOT: pl.expect_store
pl.kernel @tile_is_only_a_source(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  pl.exp %b, %a
  pl.store %a, %y[%n, %n] borrows
}

// CHECK-LABEL: @may_fault_in_between
// CHECK-NOT: pl.expect_store
pl.kernel @may_fault_in_between(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  %c = pl.make_tile addr(4096) : !tile
  pl.exp %a, %a
  pl.check_index %n, %n
  pl.store %a, %y[%n, %n] borrows
  pl.exp %b, %b
  pl.sync_dst %n set_pipe(v) wait_pipe(mte3)
  pl.store %b, %y[%n, %n] borrows
  pl.exp %c, %c
  pl.call @fill(%a) borrows
  pl.store %c, %y[%n, %n] borrows
}

// CHECK-LABEL: @cannot_fault_in_between
pl.kernel @cannot_fault_in_between(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %c2 = arith.constant 2 : i64
  // CHECK:      pl.floordiv
  // CHECK-NEXT: pl.expect_store
  // CHECK-NEXT: pl.compute_into
  // CHECK-NEXT: pl.exp
  pl.exp %a, %a
  pl.sync_src %c2 set_pipe(v) wait_pipe(mte3)
  pl.sync_dst %c2 set_pipe(v) wait_pipe(mte3)
  %half = pl.floordiv %n, %c2 : i64
  pl.store %a, %y[%half, %n] borrows
}

// CHECK-LABEL: @guarded
pl.kernel @guarded(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  // CHECK:      pl.set_validshape %b
  // CHECK-NEXT: %[[TO:.*]] = pl.expect_store %a
  // CHECK:      %[[ID_IS_VALID:.*]] = arith.cmpi ult, %n
  // CHECK-NEXT: pl.guard_store %[[TO]], %[[ID_IS_VALID]]
  // CHECK:      pl.valid_shape %b axis(0)
  // CHECK:      pl.valid_shape %b axis(1)
  // CHECK:      %[[B_FITS:.*]] = arith.andi
  // CHECK-NEXT: pl.guard_store %[[TO]], %[[B_FITS]]
  // CHECK-NEXT: pl.compute_into
  // CHECK-NEXT: pl.call
  pl.call @fill(%a) borrows
  pl.set_validshape %b[%n, %n]
  pl.store %b, %y[%n, %n]
  pl.mutex_lock %n pipe(mte3)
  pl.store %a, %y[%n, %n] borrows
}

// The division that may fault stays. Its copy cannot, and gives the offset.
// CHECK-LABEL: @divisor_is_guarded
pl.kernel @divisor_is_guarded(%y: !tensor, %n: i64, %d: i64) {
  %a = pl.make_tile addr(0) : !tile
  // CHECK:      %[[SAFE:.*]] = arith.select %{{.*}}, %d
  // CHECK-NEXT: %[[ROW:.*]] = pl.floordiv %n, %[[SAFE]]
  // CHECK-NEXT: %[[TO:.*]] = pl.expect_store %a, %y[%[[ROW]], %n]
  // CHECK:      %[[IS_VALID:.*]] = arith.cmpi ne, %d
  // CHECK-NEXT: pl.guard_store %[[TO]], %[[IS_VALID]]
  // CHECK-NEXT: pl.compute_into
  // CHECK-NEXT: pl.exp
  // CHECK-NEXT: }
  // CHECK-NEXT: pl.floordiv %n, %d
  // CHECK-NEXT: pl.store %a, %y[%[[ROW]], %n]
  pl.exp %a, %a
  %row = pl.floordiv %n, %d : i64
  pl.store %a, %y[%row, %n] borrows
}

// The store's steps are not yet those of the tensor where its result is computed.
// CHECK-LABEL: @strides_change_in_between
// CHECK-NOT: pl.expect_store
pl.kernel @strides_change_in_between(%x: !tensor, %y: !tensor, %n: i64, %flag: i1) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  %either = arith.select %flag, %x, %y : !tensor
  pl.exp %a, %a
  pl.set_stride %y[%n, %n]
  pl.store %a, %y[%n, %n] borrows
  pl.exp %b, %b
  pl.set_stride %either[%n, %n]
  pl.store %b, %y[%n, %n] borrows
}

// CHECK-LABEL: @only_the_state_of_the_core_changes_in_between
// CHECK:       pl.set_stride
// CHECK-NEXT:  pl.expect_store
// CHECK-NEXT:  pl.compute_into
pl.kernel @only_the_state_of_the_core_changes_in_between(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %ring = pl.make_tile_group addrs([2048, 4096]) : !pl.tile_group<2, !tile>
  pl.set_stride %y[%n, %n]
  pl.exp %a, %a
  %next = pl.next %ring : !tile
  pl.set_ctrl %n start(53) end(53)
  pl.barrier pipe(all)
  pl.store %a, %y[%n, %n] borrows
}

// CHECK-LABEL: @seen_from_outside_in_between
// CHECK-NOT: pl.expect_store
pl.kernel @seen_from_outside_in_between(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  %c = pl.make_tile addr(4096) : !tile
  pl.exp %a, %a
  %element = pl.getval %y[%n, %n] : f32
  pl.store %a, %y[%n, %n] borrows
  pl.exp %b, %b
  pl.dump_data %y[][]
  pl.store %b, %y[%n, %n] borrows
  // An interrupt may end the launch here.
  pl.exp %c, %c
  pl.poll
  pl.store %c, %y[%n, %n] borrows
}

// CHECK-LABEL: @offset_is_read_from_state
// CHECK-NOT: pl.expect_store
pl.kernel @offset_is_read_from_state(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  pl.call @fill(%a) borrows
  %bytes = pl.get_spr : i64
  pl.store %a, %y[%bytes, %n] borrows
}

pl.vector_function @split(%src: !tile, %low: !tile, %high: !tile) {
  %c0 = arith.constant 0 : i64
  %x = vf.load_align %src, %c0 : !vf.reg<f32>
  vf.store_align %low, %c0, %x
  vf.store_align %high, %c0, %x
}

// The second result goes early only if the first store cannot fault.
// CHECK-LABEL: @call_with_two_destinations
// CHECK:       %[[LOW:.*]] = pl.expect_store %b, %y[%n, %n]
// CHECK-NEXT:  %[[HIGH:.*]] = pl.expect_store %c, %z[%n, %n]
// CHECK:       pl.valid_shape %b
// CHECK:       pl.guard_store %[[HIGH]]
// CHECK-NEXT:  pl.compute_into [%[[LOW]], %[[HIGH]]] {
// CHECK-NEXT:    pl.call @split
pl.kernel @call_with_two_destinations(%y: !tensor, %z: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  %c = pl.make_tile addr(4096) : !tile
  pl.call @split(%a, %b, %c) borrows
  pl.store %b, %y[%n, %n] borrows
  pl.store %c, %z[%n, %n] borrows
}

// CHECK-LABEL: @call_only_reads_the_tile
// CHECK-NOT: pl.expect_store
pl.kernel @call_only_reads_the_tile(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  pl.call @split(%a, %b, %b) borrows
  pl.store %a, %y[%n, %n] borrows
}

// CHECK-LABEL: @call_does_not_borrow
// CHECK-NOT: pl.expect_store
pl.kernel @call_does_not_borrow(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  pl.call @fill(%a)
  pl.store %a, %y[%n, %n] borrows
}

// CHECK-LABEL: @tile_only_overwritten_later
// CHECK:       pl.compute_into
// CHECK-NEXT:  pl.exp %a, %a
pl.kernel @tile_only_overwritten_later(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  pl.exp %a, %a
  pl.store %a, %y[%n, %n] borrows
  pl.call @fill(%a) borrows
}

// The slice takes the old valid shape, so the new one cannot move above it.
// CHECK-LABEL: @valid_shape_is_read_in_between
// CHECK-NOT: pl.expect_store
pl.kernel @valid_shape_is_read_in_between(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  pl.call @fill(%a) borrows
  %part = pl.slice %a[%n, %n][%n, %n] : !tile
  pl.set_validshape %a[%n, %n]
  pl.store %a, %y[%n, %n] borrows
}
