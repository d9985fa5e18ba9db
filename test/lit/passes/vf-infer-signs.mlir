// RUN: pypto-opt %s --vf-infer-signs | filecheck %s

!reg = !vf.reg<f32>
!mask = !vf.mask<b32>

// docs:begin
// CHECK-LABEL: @largest_magnitude(
// CHECK:       vf.max %a, %b {hint.nonneg}
// CHECK-NEXT:  vf.reduce_max %larger {hint.nonneg}
pl.vector_function @largest_magnitude(%x: !reg, %y: !reg) {
  %a = vf.abs %x : !reg
  %b = vf.abs %y : !reg
  %larger = vf.max %a, %b : !reg
  %largest = vf.reduce_max %larger : !reg
}
// docs:end

// Zeroing keeps the sign clear, before and after vf-legalize-masks.
// CHECK-LABEL: @inactive_lanes_are_zero(
// CHECK:       vf.max %implicit, %explicit, %mask {hint.nonneg}
// CHECK-NEXT:  vf.reduce_max %larger {hint.nonneg}
pl.vector_function @inactive_lanes_are_zero(%x: !reg, %mask: !mask) {
  %implicit = vf.abs %x, %mask : !reg
  %zero = pl.zero : !reg
  %explicit = vf.select %implicit, %zero, %mask : !reg
  %larger = vf.max %implicit, %explicit, %mask : !reg
  %largest = vf.reduce_max %larger : !reg
}

// CHECK-LABEL: @halves_from_outside_a_loop(
// CHECK:       vf.reduce_max %a datablock {hint.nonneg}
pl.vector_function @halves_from_outside_a_loop(%x: !vf.reg<f16>, %n: i64) {
  %a = vf.abs %x : !vf.reg<f16>
  scf.for %i = %n to %n step %n : i64 {
    %largest = vf.reduce_max %a datablock : !vf.reg<f16>
  }
}

// Each maximum below may see a sign.
// CHECK-LABEL: @one_source_may_be_negative(
// CHECK-NOT:   hint.
pl.vector_function @one_source_may_be_negative(%x: !reg, %mask: !mask) {
  %a = vf.abs %x : !reg
  %left = vf.max %x, %a : !reg
  %right = vf.max %a, %x : !reg
  // A NaN of %x wins, with its sign.
  %of_maximum = vf.reduce_max %right : !reg
  %either = vf.select %a, %x, %mask : !reg
  %of_select = vf.reduce_max %either : !reg
}

pl.vector_function @merged_lanes_may_be_negative(%x: !reg, %mask: !mask) {
  %a = vf.abs %x : !reg
  %merged = vf.max %a, %a, %mask merge(%x) : !reg
  %largest = vf.reduce_max %merged : !reg
}

// The NaN of 0 * infinity may have either sign.
pl.vector_function @arithmetic(%x: !reg) {
  %a = vf.abs %x : !reg
  %product = vf.mul %a, %a : !reg
  %largest = vf.reduce_max %product : !reg
}

// The absolute value of the lowest integer is negative.
pl.vector_function @integers(%x: !vf.reg<i32>) {
  %a = vf.abs %x : !vf.reg<i32>
  %larger = vf.max %a, %a : !vf.reg<i32>
  %largest = vf.reduce_max %larger : !vf.reg<i32>
  %floats = vf.bit_cast %a : !reg
  %of_bits = vf.reduce_max %floats : !reg
}

pl.vector_function @negative_on_the_next_trip(%x: !reg, %n: i64) {
  %a = vf.abs %x : !reg
  %last = scf.for %i = %n to %n step %n iter_args(%carried = %a) -> (!reg) : i64 {
    %larger = vf.max %carried, %a : !reg
    scf.yield %x : !reg
  }
  %largest = vf.reduce_max %last : !reg
}
