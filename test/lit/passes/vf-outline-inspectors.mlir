// RUN: pypto-opt %s --vf-outline-inspectors | filecheck %s

!tile = !pl.tile<8x64xf32, vec>
!reg = !vf.reg<f32>
!mask = !vf.mask<b32>

// docs:begin
// CHECK-LABEL: @square.inspector(
// CHECK-NEXT:  vf.probe %src, %n label("vf.load_align") lanes(64) unit(4) alignment(32) {hint.tile = array<i64: 0>}
// CHECK-NEXT:  vf.probe %dst, %n label("vf.store_align") lanes(64) unit(4) alignment(32) writes {hint.tile = array<i64: 1>}
// CHECK-NEXT:  }
// CHECK-NEXT:  @square({{.*}}) inspector(@square.inspector)
// CHECK-NEXT:  vf.load_align %src, %n {hint.tile = array<i64: 0>}
// CHECK-NEXT:  vf.mul
// CHECK-NEXT:  vf.store_align %dst, %n, %y {hint.tile = array<i64: 1>}
// CHECK:       pl.call @square(%a, %b, %n) borrows
pl.vector_function @square(%src: !tile, %dst: !tile, %n: i64) {
  %x = vf.load_align %src, %n : !reg
  %y = vf.mul %x, %x : !reg
  vf.store_align %dst, %n, %y
}
pl.kernel @kernel(%n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  pl.call @square(%a, %b, %n) borrows
}
// docs:end

// The loop still carries the pointer, but not the register. A division stays because it may fault.
// CHECK-LABEL: @sum_rows.inspector(
// CHECK-NEXT:  %first = vf.offset %t, %n
// CHECK-NEXT:  %[[END:.*]] = scf.for {{.*}} iter_args(%row = %first) -> (!vf.ptr<f32>)
// CHECK-NEXT:    vf.probe %row, %i {{.*}} {hint.tile = array<i64: 0>, hint.prefetches}
// CHECK-NEXT:    %next_row = vf.offset %row, %n
// CHECK-NEXT:    scf.yield %next_row :
// CHECK-NEXT:  }
// CHECK-NEXT:  pl.floordiv %n, %n
// CHECK-NEXT:  vf.probe %[[END]], %n {{.*}} writes
// CHECK-NEXT:  }
// CHECK:       iter_args(%sum = %zero, %row = %first)
pl.vector_function @sum_rows(%t: !tile, %n: i64) {
  %zero = pl.zero : !reg
  %first = vf.offset %t, %n : !vf.ptr<f32>
  %total, %end = scf.for %i = %n to %n step %n iter_args(%sum = %zero, %row = %first) -> (!reg, !vf.ptr<f32>) : i64 {
    %x = vf.load_align %row, %i : !reg
    %next_sum = vf.add %sum, %x : !reg
    %next_row = vf.offset %row, %n : !vf.ptr<f32>
    scf.yield %next_sum, %next_row : !reg, !vf.ptr<f32>
  }
  %unused = arith.addi %n, %n : i64
  %may_fault = pl.floordiv %n, %n : i64
  vf.store_align %end, %n, %total
}

// Only a mask that follows from scalars can be computed without the data.
// CHECK-LABEL: @masks.inspector(
// CHECK-NEXT:  vf.probe %t, %n label("vf.load_align")
// CHECK-NEXT:  %tail = vf.update_mask %count
// CHECK-NEXT:  vf.probe %t, %n, %tail label("vf.store_align") {{.*}} writes {hint
// CHECK-NEXT:  vf.probe %t, %n label("vf.store_align") {{.*}} writes masked_by_data
// CHECK-NEXT:  vf.probe %t, %n count(%n) label("vf.store_unalign") lanes(64) unit(4) alignment(4)
// CHECK-NEXT:  vf.probe %t, %n label("vf.store_unalign") lanes(3)
// CHECK-NEXT:  }
pl.vector_function @masks(%t: !tile, %n: i64, %count: i32) {
  %x = vf.load_align %t, %n : !reg
  %tail = vf.update_mask %count : !mask
  vf.store_align %t, %n, %x, %tail
  %is_nan = vf.ne %x, %x : !mask
  vf.store_align %t, %n, %x, %is_nan
  vf.store_unalign %t, %n, %x, %n
  %c3 = arith.constant 3 : i64
  vf.store_unalign %t, %n, %x, %c3
}

// The second pass has more work to hide a prefetch behind, and its store is the last.
// CHECK-LABEL: @two_passes(
// CHECK:       vf.load_align %src, %i {hint.tile = array<i64: 0>} :
// CHECK-NEXT:  vf.store_align {{.*}} hint.draft}
// CHECK:       vf.load_align %src, {{.*}} hint.prefetches}
// CHECK-NOT:   hint.draft
pl.vector_function @two_passes(%src: !tile, %dst: !tile, %n: i64) {
  scf.for %i = %n to %n step %n : i64 {
    %x = vf.load_align %src, %i : !reg
    vf.store_align %dst, %i, %x
  }
  vf.mem_bar mode(vst_vld)
  scf.for %i = %n to %n step %n : i64 {
    %x = vf.load_align %src, %i : !reg
    %y = vf.load_align %dst, %i : !reg
    %z = vf.div %x, %y : !reg
    vf.store_align %dst, %i, %z
  }
}

// Under a partial mask, a load may run past the end of a valid row, if the tile can have one.
// CHECK-LABEL: @tails(
// CHECK-NEXT:  vf.load_align %whole, %n {hint.tile = array<i64: 0>}
// CHECK-NEXT:  vf.load_align %reshaped, %n {hint.tile = array<i64: 1>, hint.reads_tail}
// CHECK:       scf.for
// CHECK-NEXT:  vf.load_align %reshaped, %i {hint.tile = array<i64: 1>, hint.prefetches}
pl.vector_function @tails(%whole: !tile, %reshaped: !tile, %n: i64, %count: i32) {
  %x = vf.load_align %whole, %n : !reg
  %y = vf.load_align %reshaped, %n : !reg
  %tail = vf.update_mask %count : !mask
  %sum = vf.add %x, %y, %tail : !reg
  scf.for %i = %n to %n step %n : i64 {
    %unmasked = vf.load_align %reshaped, %i : !reg
  }
}

// Each pattern of aliasing gets a pair of its own, and a call that does not borrow the original.
// CHECK-LABEL: @copy.executor.inspector(
// CHECK:       @copy.executor({{.*}}) inspector(@copy.executor.inspector)
// CHECK:       vf.store_align %dst, %n, %x {hint.tile = array<i64: 1>}
// CHECK:       @copy.executor1({{.*}}) inspector(@copy.executor1.inspector)
// CHECK:       vf.store_align %dst, %n, %x {hint.tile = array<i64: 0>}
// CHECK:       @copy({{.*}}, %n: i64) {
// CHECK-NEXT:  vf.load_align %src, %n :
pl.vector_function @copy(%src: !tile, %dst: !tile, %n: i64) {
  %x = vf.load_align %src, %n : !reg
  vf.store_align %dst, %n, %x
}

// CHECK: @taken({{.*}}) inspector(@taken.inspector1)
pl.vector_function @taken(%t: !tile) { }
pl.vector_function @taken.inspector(%t: !tile) { }

// These get no inspector.
// CHECK-LABEL: @taken.inspector(
// CHECK-NOT:   inspector
pl.vector_function @never_borrows(%t: !tile, %n: i64) {
  %x = vf.load_align %t, %n : !reg
}

pl.vector_function @address_from_data(%t: !tile) {
  %index = pl.zero : !vf.reg<ui32>
  %x = vf.gather %t, %index : !reg
}

pl.vector_function @tile_changes_in_a_loop(%a: !tile, %b: !tile, %n: i64) {
  %last = scf.for %i = %n to %n step %n iter_args(%t = %a) -> (!tile) : i64 {
    %x = vf.load_align %t, %i : !reg
    scf.yield %b : !tile
  }
}

// A valid shape is no argument, so an earlier call's footprints might not hold.
pl.vector_function @address_from_a_valid_shape(%t: !tile) {
  %rows = pl.valid_shape %t axis(0) : i64
  %x = vf.load_align %t, %rows : !reg
}

// CHECK-LABEL: @calls(
// CHECK:       pl.call @copy.executor(%a, %b, %n) borrows
// CHECK-NEXT:  pl.call @copy.executor1(%a, %a, %n) borrows
// CHECK-NEXT:  pl.call @copy.executor(%b, %a, %n) borrows
// CHECK-NEXT:  pl.call @copy(%a, %b, %n){{$}}
pl.kernel @calls(%n: i64, %count: i32) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  pl.set_validshape %b[%n, %n]
  pl.call @sum_rows(%a, %n) borrows
  pl.call @masks(%a, %n, %count) borrows
  pl.call @tails(%a, %b, %n, %count) borrows
  pl.call @copy(%a, %b, %n) borrows
  pl.call @copy(%a, %a, %n) borrows
  pl.call @copy(%b, %a, %n) borrows
  pl.call @copy(%a, %b, %n)
  pl.call @taken(%a) borrows
  pl.call @two_passes(%a, %b, %n) borrows
  pl.call @never_borrows(%a, %n)
  pl.call @address_from_data(%a) borrows
  pl.call @tile_changes_in_a_loop(%a, %b, %n) borrows
  pl.call @address_from_a_valid_shape(%a) borrows
}
