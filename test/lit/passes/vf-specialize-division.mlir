// RUN: pypto-opt %s --vf-specialize-division | filecheck %s

!reg = !vf.reg<f32>
!mask = !vf.mask<b32>
!ptr = !vf.ptr<f32>

// docs:begin
// CHECK-LABEL: @scale(
// CHECK-NEXT:  vf.div %x, %divisor {hint.narrowed}
// CHECK:       vf.div %row, %divisor {hint.invariant_divisor}
pl.vector_function @scale(%p: !ptr, %start: i64, %stop: i64, %step: i64, %x: !reg, %divisor: !reg) {
  %ratio = vf.div %x, %divisor : !reg
  %half = vf.astype %ratio : !vf.reg<f16>
  scf.for %i = %start to %stop step %step : i64 {
    %row = vf.load_align %p, %i : !reg
    %scaled = vf.div %row, %divisor : !reg
    vf.store_align %p, %i, %scaled
  }
}
// docs:end

// Of the two hints, this one gives the cheaper test.
// CHECK-LABEL: @zeroed_and_cast_twice_in_a_loop(
// CHECK:       vf.div %x, %y {hint.narrowed} :
pl.vector_function @zeroed_and_cast_twice_in_a_loop(%n: i64, %x: !reg, %y: !reg, %mask: !mask) {
  %zero = pl.zero : !reg
  scf.for %i = %n to %n step %n : i64 {
    %ratio = vf.div %x, %y : !reg
    %zeroed = vf.select %ratio, %zero, %mask : !reg
    %code = vf.astype %zeroed : !vf.reg<f8E4M3FN>
    %whole = vf.astype %zeroed round_mode(cast_round) : !vf.reg<i32>
  }
}

// CHECK-LABEL: @only_the_innermost_loop_counts(
// CHECK:       %outer = vf.div %x, %divisor :
// CHECK:       %inner = vf.div %outer, %divisor {hint.invariant_divisor}
pl.vector_function @only_the_innermost_loop_counts(%p: !ptr, %n: i64, %x: !reg) {
  scf.for %i = %n to %n step %n : i64 {
    %divisor = vf.load_align %p, %i : !reg
    %outer = vf.div %x, %divisor : !reg
    scf.for %j = %n to %n step %n : i64 {
      %inner = vf.div %outer, %divisor : !reg
      vf.store_align %p, %j, %inner
    }
  }
}

// No division below is specialised.
// CHECK-LABEL: @cast_keeps_tiny_values(
// CHECK-NOT:   hint.
pl.vector_function @cast_keeps_tiny_values(%x: !reg, %y: !reg) {
  %a = vf.div %x, %y : !reg
  %same_exponent = vf.astype %a : !vf.reg<bf16>
  %b = vf.div %x, %y : !reg
  %rounded_up = vf.astype %b round_mode(cast_ceil) : !vf.reg<f16>
  %c = vf.div %x, %y : !reg
  %rounded_down = vf.astype %c round_mode(cast_floor) : !vf.reg<i32>
  %d = vf.div %x, %y : !reg
  %rounded_to_odd = vf.astype %d round_mode(cast_odd) : !vf.reg<f16>
}

pl.vector_function @quotient_has_another_use(%p: !ptr, %n: i64, %x: !reg, %y: !reg, %mask: !mask) {
  %a = vf.div %x, %y : !reg
  %a_half = vf.astype %a : !vf.reg<f16>
  vf.store_align %p, %n, %a
  %b = vf.div %x, %y : !reg
  %chosen = vf.select %b, %x, %mask : !reg
  %b_half = vf.astype %chosen : !vf.reg<f16>
  vf.store_align %p, %n, %chosen
}

pl.vector_function @divisor_is_carried(%n: i64, %x: !reg) {
  %last = scf.for %i = %n to %n step %n iter_args(%divisor = %x) -> (!reg) : i64 {
    %next = vf.div %x, %divisor : !reg
    scf.yield %next : !reg
  }
}

pl.vector_function @nothing_is_flushed(%n: i64, %x: !reg, %h: !vf.reg<f16>, %k: !vf.reg<i32>) {
  scf.for %i = %n to %n step %n : i64 {
    %precise = vf.div %x, %x precision : !reg
    %narrow = vf.astype %precise : !vf.reg<f16>
    %halves = vf.div %h, %h : !vf.reg<f16>
    %integers = vf.div %k, %k : !vf.reg<i32>
  }
}
