// RUN: pypto-opt %s --pl-hoist-polls | filecheck %s

!tile = !pl.tile<8x64xf32, vec>

// docs:begin
// CHECK-LABEL: @sixteen_bit_counter
// CHECK:       %[[TRIPS:.*]] = arith.subi %{{.*}}, %start
// CHECK-NEXT:  %[[EACH:.*]] = arith.constant 17 : i64
// CHECK-NEXT:  %[[WORK:.*]] = arith.muli %[[TRIPS]], %[[EACH]]
// CHECK-NEXT:  pl.poll work(%[[WORK]])
// CHECK-NEXT:  pl.check_range
// CHECK-NEXT:  scf.for
// CHECK-NEXT:    vf.load_align
pl.vector_function @sixteen_bit_counter(%t: !tile, %start: i64, %stop: i64, %step: i64) {
  pl.check_range %start, %stop, %step
  scf.for %i = %start to %stop step %step : i64 {
    %work = arith.constant 17 : i64
    pl.poll work(%work)
    %x = vf.load_align %t, %i : !vf.reg<f32>
  }
}
// docs:end

// The counter has 16 bits, so one poll can account for the inner loop, and for the outer trip too.
// CHECK-LABEL: @nest
pl.vector_function @nest(%t: !tile, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  // CHECK:      scf.for %row
  // CHECK-NEXT:   %[[END:.*]] = arith.maxsi %n, %c0
  // CHECK-NEXT:   %[[SPAN:.*]] = arith.subi %[[END]], %c0
  // CHECK-NEXT:   %[[EACH:.*]] = arith.constant 2 : i64
  // CHECK-NEXT:   %[[INNER:.*]] = arith.muli %[[SPAN]], %[[EACH]]
  // CHECK-NEXT:   %[[OUTER:.*]] = arith.constant 3 : i64
  // CHECK-NEXT:   %[[WORK:.*]] = arith.addi %[[INNER]], %[[OUTER]]
  // CHECK-NEXT:   pl.poll work(%[[WORK]])
  // CHECK-NEXT:   pl.check_range
  // CHECK-NEXT:   scf.for %i
  // CHECK-NEXT:     vf.load_align
  scf.for %row = %c0 to %n step %c64 : i64 {
    %outer = arith.constant 3 : i64
    pl.poll work(%outer)
    pl.check_range %c0, %n, %c64
    scf.for %i = %c0 to %n step %c64 : i64 {
      %inner = arith.constant 100 : i64
      pl.poll work(%inner)
      %x = vf.load_align %t, %i : !vf.reg<f32>
    }
  }
}

// CHECK-LABEL: @strip_mined
pl.kernel @strip_mined(%x: !pl.tensor<?xi64>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // CHECK:      %[[RESULTS:.*]], %[[SUM:.*]] = scf.while
  // CHECK:      ^bb0(%[[START:.*]]: i64, %[[CARRIED:.*]]: i64):
  // CHECK:        %[[END:.*]] = arith.addi %[[START]]
  // CHECK:        pl.poll work
  // CHECK-NEXT:   scf.for %i = %[[START]] to %[[END]] step %c1 iter_args(%so_far = %[[CARRIED]])
  // CHECK-NEXT:     arith.addi
  // CHECK:      pl.setval %x[%c0], %[[SUM]]
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %c0) -> (i64) : i64 {
    pl.poll work(%c1)
    %next = arith.addi %so_far, %i : i64
    scf.yield %next : i64
  }
  pl.setval %x[%c0], %sum
}

// CHECK-LABEL: @counted_down
pl.kernel @counted_down(%again: i1) {
  %c9 = arith.constant 9 : i64
  // CHECK:      %[[STRIP:.*]] = arith.constant 65536
  // CHECK:      %[[LEFT:.*]] = scf.while (%{{.*}} = %[[STRIP]])
  // CHECK:        scf.if
  // CHECK-NEXT:     %[[WORK:.*]] = arith.constant 589824
  // CHECK-NEXT:     pl.poll work(%[[WORK]])
  // CHECK-NEXT:     scf.yield %[[STRIP]]
  // CHECK:      arith.subi %[[STRIP]], %[[LEFT]]
  // CHECK:      pl.poll
  scf.while () : () -> () {
    scf.condition(%again)
  } do {
    pl.poll work(%c9)
    scf.yield
  }
}

// CHECK-LABEL: @left_alone
pl.kernel @left_alone(%n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %heavy = arith.constant 4096 : i64
  // CHECK:      scf.for %beside_much_work
  // CHECK-NEXT:   pl.poll
  scf.for %beside_much_work = %c0 to %n step %c1 : i64 {
    pl.poll work(%heavy)
  }
  // CHECK:      scf.for %waiting
  // CHECK-NEXT:   pl.poll
  scf.for %waiting = %c0 to %n step %c1 : i64 {
    pl.poll work(%c1) yields
  }
  // CHECK:      scf.for %step_unchecked
  // CHECK-NEXT:   pl.poll
  scf.for %step_unchecked = %c0 to %n step %n : i64 {
    pl.poll work(%c1)
  }
}
