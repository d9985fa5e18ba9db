// RUN: pypto-opt %s --vf-relax-nans | filecheck %s

// A pattern that ends in ':' shows that an op has no hint.

!reg = !vf.reg<f32>
!mask = !vf.mask<b32>
!ptr = !vf.ptr<f32>

// docs:begin
// CHECK-LABEL: @only_the_last_op_is_seen(
// CHECK-NEXT:  vf.mul %x, %x {hint.any_nan}
// CHECK-NEXT:  vf.add %square, %y {hint.any_nan}
// CHECK-NEXT:  vf.sqrt %sum :
pl.vector_function @only_the_last_op_is_seen(%p: !ptr, %n: i64, %x: !reg, %y: !reg) {
  %square = vf.mul %x, %x : !reg
  %sum = vf.add %square, %y : !reg
  %root = vf.sqrt %sum : !reg
  vf.store_align %p, %n, %root
}
// docs:end

// CHECK-LABEL: @comparisons_and_reductions_ignore_the_bits(
// CHECK-NEXT:  vf.add %x, %x {hint.any_nan}
pl.vector_function @comparisons_and_reductions_ignore_the_bits(%p: !ptr, %n: i64, %x: !reg) {
  %sum = vf.add %x, %x : !reg
  %less = vf.lt %sum, %x : !mask
  %largest = vf.reduce_max %sum : !reg
  vf.store_align %p, %n, %largest, %less
}

// These ops pass a NaN's bits on, so it is their uses that count.
// CHECK-LABEL: @bits_are_passed_on(
// CHECK-NEXT:  %unseen = vf.add %x, %x {hint.any_nan}
// CHECK:       %seen = vf.mul %negated, %x :
pl.vector_function @bits_are_passed_on(%p: !ptr, %n: i64, %x: !reg, %mask: !mask) {
  %unseen = vf.add %x, %x : !reg
  %negated = vf.neg %unseen : !reg
  %seen = vf.mul %negated, %x : !reg
  %magnitude = vf.abs %seen : !reg
  %chosen = vf.select %x, %magnitude, %mask : !reg
  %narrow = vf.astype %chosen : !vf.reg<f16>
  vf.store_align %p, %n, %narrow
}

// CHECK-LABEL: @ops_on_bits(
// CHECK-NOT:   hint.
pl.vector_function @ops_on_bits(%x: !reg) {
  %sum = vf.add %x, %x : !reg
  %more = vf.add %sum, %x : !reg
  %bits = vf.bit_cast %sum : !vf.reg<ui32>
  %masked = vf.and %more, %x : !reg
}

// Arithmetic does not compute the lanes that it merges.
// CHECK-LABEL: @merged_lanes_keep_their_bits(
// CHECK-NEXT:  %source = vf.mul %x, %x {hint.any_nan}
// CHECK-NEXT:  %old = vf.sub %x, %x :
pl.vector_function @merged_lanes_keep_their_bits(%p: !ptr, %n: i64, %x: !reg, %mask: !mask) {
  %source = vf.mul %x, %x : !reg
  %old = vf.sub %x, %x : !reg
  %sum = vf.add %source, %x, %mask merge(%old) : !reg
  vf.store_align %p, %n, %sum
}

// With no trips, the loop's result is its initial value.
// CHECK-LABEL: @loops(
// CHECK-NEXT:  %initial = vf.mul %x, %x :
// CHECK:       %next_stored = vf.add %stored, %x :
// CHECK-NEXT:  %next_summed = vf.add %summed, %x {hint.any_nan}
pl.vector_function @loops(%p: !ptr, %n: i64, %x: !reg) {
  %initial = vf.mul %x, %x : !reg
  %a, %b = scf.for %i = %n to %n step %n iter_args(%stored = %initial, %summed = %x) -> (!reg, !reg) : i64 {
    %next_stored = vf.add %stored, %x : !reg
    %next_summed = vf.add %summed, %x : !reg
    scf.yield %next_stored, %next_summed : !reg, !reg
  }
  %total = vf.reduce_sum %b : !reg
  vf.store_align %p, %n, %a
  vf.store_align %p, %n, %total
}

// CHECK-LABEL: @seen_through_a_branch_and_a_cell(
// CHECK-NOT:   hint.
pl.vector_function @seen_through_a_branch_and_a_cell(%p: !ptr, %n: i64, %x: !reg, %flag: i1) {
  %cell = pl.cell : !pl.cell<!reg>
  %either = scf.if %flag -> (!reg) {
    %sum = vf.add %x, %x : !reg
    scf.yield %sum : !reg
  } else {
    scf.yield %x : !reg
  }
  pl.set %cell, %either
  %held = pl.get %cell : !reg
  vf.store_align %p, %n, %held
}

// CHECK-LABEL: @integers_have_no_nan(
// CHECK-NOT:   hint.
pl.vector_function @integers_have_no_nan(%x: !vf.reg<i32>) {
  %sum = vf.add %x, %x : !vf.reg<i32>
}

pl.vector_function @callee(%scale: f32) { }

// CHECK-LABEL: @scalars(
// CHECK-NEXT:  %square = arith.mulf %s, %s {hint.any_nan}
// CHECK-NEXT:  %stored = arith.addf %square, %s :
// CHECK-NEXT:  %passed = arith.subf %square, %s :
pl.kernel @scalars(%y: !pl.tensor<8xf32>, %n: i64, %s: f32) {
  %square = arith.mulf %s, %s : f32
  %stored = arith.addf %square, %s : f32
  %passed = arith.subf %square, %s : f32
  pl.setval %y[%n], %stored
  pl.call @callee(%passed)
}
