// RUN: pypto-opt %s --pl-meter-work | filecheck %s

!tile = !pl.tile<8x64xf32, vec>

// docs:begin
// Two register ops and a terminator.
// CHECK-LABEL: @copy
pl.vector_function @copy(%t: !tile, %start: i64, %stop: i64, %step: i64) {
  // CHECK:      scf.for
  // CHECK-NEXT:   %[[WORK:.*]] = arith.constant 33 : i64
  // CHECK-NEXT:   pl.poll work(%[[WORK]])
  // CHECK-NEXT:   vf.load_align
  scf.for %i = %start to %stop step %step : i64 {
    %x = vf.load_align %t, %i : !vf.reg<f32>
    vf.store_align %t, %i, %x
  }
}
// docs:end

// CHECK-LABEL: @short_loop_counts_towards_the_outer_one
pl.kernel @short_loop_counts_towards_the_outer_one(%x: !pl.tensor<?xi64>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c10 = arith.constant 10 : i64
  // CHECK:      scf.for
  // CHECK-NEXT:   %[[WORK:.*]] = arith.constant 51 : i64
  // CHECK-NEXT:   pl.poll work(%[[WORK]])
  // CHECK-NEXT:   scf.for
  // CHECK-NEXT:     pl.setval
  scf.for %i = %c0 to %n step %c1 : i64 {
    scf.for %j = %c0 to %c10 step %c1 : i64 {
      pl.setval %x[%j], %i
    }
  }
}

// CHECK-LABEL: @tails_are_short
// CHECK-NOT: pl.poll
pl.kernel @tails_are_short(%n: i64) {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %rest = pl.mod %n, %c8 : i64
  scf.for %i = %c0 to %rest step %c8 : i64 { }
  %first = arith.minsi %c8, %n : i64
  scf.for %j = %c0 to %first step %c8 : i64 { }
}

// CHECK-LABEL: @a_poll_that_is_there_gets_the_work
pl.kernel @a_poll_that_is_there_gets_the_work(%again: i1) {
  %t = pl.make_tile addr(0) : !tile
  scf.while () : () -> () {
    scf.condition(%again)
  } do {
    // CHECK:      %[[WORK:.*]] = arith.constant 4098 : i64
    // CHECK-NEXT: pl.poll work(%[[WORK]]) yields
    // CHECK-NEXT: pl.exp
    pl.poll yields
    pl.exp %t, %t
    scf.yield
  }
}
