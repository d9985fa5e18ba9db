// RUN: pypto-opt %s --pl-fuse-tile-ops | filecheck %s
// RUN: pypto-opt %s --pl-fuse-tile-ops --pl-fuse-tile-ops | filecheck %s

!tile = !pl.tile<8x8xf32, vec>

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
