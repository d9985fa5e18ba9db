// RUN: pypto-opt %s --pl-bound-loops | filecheck %s

// docs:begin
// CHECK-LABEL: @sixteen_bits(
// CHECK:       } {hint.counter_range = array<i64: 0, 65535>}
pl.vector_function @sixteen_bits(%start: i64, %stop: i64, %step: i64) {
  pl.check_range %start, %stop, %step
  scf.for %i = %start to %stop step %step : i64 {
    pl.check_index %i, %stop
  }
}
// docs:end

// CHECK-LABEL: @kernel_counter_is_an_i64(
// CHECK:       } {hint.counter_range = array<i64: -9223372036854775808, 9223372036854775807>}
pl.kernel @kernel_counter_is_an_i64(%start: i64, %stop: i64, %step: i64) {
  pl.check_range %start, %stop, %step
  scf.for %i = %start to %stop step %step : i64 { }
}

// CHECK-LABEL: @ops_in_between(
// CHECK:       } {hint.counter_range
pl.vector_function @ops_in_between(%start: i64, %stop: i64, %step: i64) {
  pl.check_range %start, %stop, %step
  pl.check_range %step, %step, %step
  pl.poll work(%stop)
  scf.for %i = %start to %stop step %step : i64 { }
}

// CHECK-LABEL: @inner_loop_has_no_check(
// CHECK:       scf.for %j
// CHECK-NEXT:  }{{$}}
// CHECK-NEXT:  } {hint.counter_range
pl.vector_function @inner_loop_has_no_check(%start: i64, %stop: i64, %step: i64) {
  pl.check_range %start, %stop, %step
  scf.for %i = %start to %stop step %step : i64 {
    scf.for %j = %i to %stop step %step : i64 { }
  }
}

// No loop below is bounded.
// CHECK-LABEL: @one_bound_differs(
// CHECK-NOT:   hint.
pl.vector_function @one_bound_differs(%start: i64, %stop: i64, %step: i64, %other: i64) {
  pl.check_range %other, %stop, %step
  pl.check_range %start, %other, %step
  pl.check_range %start, %stop, %other
  pl.check_range %stop, %start, %step
  scf.for %i = %start to %stop step %step : i64 { }
}

pl.vector_function @check_may_be_skipped(%start: i64, %stop: i64, %step: i64, %flag: i1) {
  scf.if %flag {
    pl.check_range %start, %stop, %step
  }
  scf.for %i = %start to %stop step %step : i64 { }
}

pl.vector_function @check_comes_too_late(%start: i64, %stop: i64, %step: i64) {
  scf.for %i = %start to %stop step %step : i64 {
    pl.check_range %start, %stop, %step
  }
  pl.check_range %start, %stop, %step
}
