// RUN: pypto-opt %s --pl-fuse-tile-ops | filecheck %s

!tile = !pl.tile<8x8xf32, vec>

// docs:begin
// CHECK-LABEL: @chain
// CHECK:       scf.for
// CHECK-NEXT:    pl.fused {
// CHECK-NEXT:      pl.sub %b, %b, %a
// CHECK-NEXT:      pl.barrier
// CHECK-NEXT:      pl.exp %b, %b
// CHECK-NEXT:    }
pl.kernel @chain(%start: i64, %stop: i64, %step: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(256) : !tile
  scf.for %i = %start to %stop step %step : i64 {
    pl.sub %b, %b, %a
    pl.barrier pipe(v)
    pl.exp %b, %b
  }
}
// docs:end

// CHECK-LABEL: @runs
pl.kernel @runs(%y: !pl.tensor<?x8xf32>, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(256) : !tile
  %c = pl.make_tile addr(512) : !tile
  // Outside a loop, nothing is worth a second copy of the code.
  // CHECK:      pl.exp %a, %a
  // CHECK-NEXT: pl.neg %a, %a
  // CHECK-NEXT: scf.for
  pl.exp %a, %a
  pl.neg %a, %a
  scf.for %i = %n to %n step %n : i64 {
    // A result with a destination ends a run.
    // CHECK-NEXT: pl.expect_store
    // CHECK-NEXT: pl.compute_into [%to] {
    // CHECK-NEXT:   pl.fused {
    // CHECK-NEXT:     pl.sub %b, %a, %c
    // CHECK-NEXT:     pl.exp %b, %b
    // CHECK-NEXT:   }
    // CHECK-NEXT: }
    // CHECK-NEXT: pl.neg %c, %a
    // CHECK-NEXT: pl.store
    pl.sub %b, %a, %c
    %to = pl.expect_store %b, %y[%i, %i] borrows : !pl.destination
    pl.compute_into [%to] {
      pl.exp %b, %b
    }
    pl.neg %c, %a
    pl.store %b, %y[%i, %i] borrows

    // Ops that share no tile, and ops with a change of shape between them.
    // CHECK-NEXT: pl.exp %a, %a
    // CHECK-NEXT: pl.exp %b, %b
    // CHECK-NEXT: pl.set_validshape
    // CHECK-NEXT: pl.neg %b, %b
    // CHECK-NEXT: pl.load
    pl.exp %a, %a
    pl.exp %b, %b
    pl.set_validshape %b[%n, %n]
    pl.neg %b, %b
    pl.load %a, %y[%i, %i]

    // Every row reads the first row of %a, which must be finished before.
    // CHECK-NEXT: pl.exp %a, %a
    // CHECK-NEXT: pl.expand_mul
    pl.exp %a, %a
    pl.expand_mul %b, %c, %a dim(1)
  }
}

// These touch no data and cannot fault. Only the lock has to keep its place.
// CHECK-LABEL: @ops_that_move_up
// CHECK:       scf.for
// CHECK-NEXT:    %scale = pl.convert %i
// CHECK-NEXT:    %rows = pl.valid_shape
// CHECK-NEXT:    %b = pl.current
// CHECK-NEXT:    pl.fused {
// CHECK-NEXT:      pl.exp %a, %a
// CHECK-NEXT:      pl.lock_tiles
// CHECK-NEXT:      pl.mul %b, %a, %scale
pl.kernel @ops_that_move_up(%n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %ring = pl.make_tile_group addrs([256, 512]) : !pl.tile_group<2, !tile>
  scf.for %i = %n to %n step %n : i64 {
    pl.exp %a, %a
    pl.lock_tiles [%a] pipe(v)
    %scale = pl.convert %i : f32
    %rows = pl.valid_shape %a axis(0) : i64
    %b = pl.current %ring : !tile
    pl.mul %b, %a, %scale
  }
}

// Each op between two of these reads data, may fault, or may change a descriptor.
// CHECK-LABEL: @ops_that_end_a_run
// CHECK-NOT:   pl.fused
pl.kernel @ops_that_end_a_run(%y: !pl.tensor<?x8xf32>, %n: i64, %flag: i1) {
  %a = pl.make_tile addr(0) : !tile
  %ring = pl.make_tile_group addrs([256, 512]) : !pl.tile_group<2, !tile>
  scf.for %i = %n to %n step %n : i64 {
    pl.exp %a, %a
    %element = pl.getval %a[%i] : f32
    pl.exp %a, %a
    %quotient = pl.floordiv %n, %i : i64
    pl.exp %a, %a
    %slot = pl.slot %ring, %i : !tile
    pl.exp %a, %a
    pl.set_validshape %ring[%i, %i]
    pl.exp %a, %a
    pl.set_stride %y[%i, %i]
    pl.exp %a, %a
    scf.if %flag {
      pl.neg %a, %a
    }
    pl.exp %a, %a
  }
}

// CHECK-LABEL: @reductions
pl.kernel @reductions(%n: i64) {
  %a = pl.make_tile addr(0) : !pl.tile<8x128xf32, vec>
  %b = pl.make_tile addr(4096) : !pl.tile<8x128xf32, vec>
  %c = pl.make_tile addr(8192) : !pl.tile<8x128xf32, vec>
  %narrow = pl.make_tile addr(12288) : !tile
  scf.for %i = %n to %n step %n : i64 {
    // A reduction of a result's rows ends a run.
    // CHECK:      pl.fused {
    // CHECK-NEXT:   pl.exp %b, %a
    // CHECK-NEXT:   pl.reduce_sum %c, %b
    // CHECK-NEXT: }
    pl.exp %b, %a
    pl.reduce_sum %c, %b, %a dim(0)
    // One of columns, or of another tile, stays outside.
    // CHECK-NEXT: pl.neg %b, %b
    // CHECK-NEXT: pl.reduce_max %c, %b
    // CHECK-NEXT: pl.abs %b, %b
    // CHECK-NEXT: pl.reduce_max %c, %a
    pl.neg %b, %b
    pl.reduce_max %c, %b, %a dim(1)
    pl.abs %b, %b
    pl.reduce_max %c, %a, %a dim(0)
    // So does one of short rows.
    // CHECK-NEXT: pl.exp %narrow, %narrow
    // CHECK-NEXT: pl.reduce_sum %c, %narrow
    pl.exp %narrow, %narrow
    pl.reduce_sum %c, %narrow, %a dim(0)
  }
}
