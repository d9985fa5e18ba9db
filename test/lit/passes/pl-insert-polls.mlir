// RUN: pypto-opt %s --pl-insert-polls | filecheck %s
// RUN: pypto-opt %s --pl-insert-polls --pl-insert-polls | filecheck %s

pl.kernel @loops(%flags: !pl.tensor<4xi1>, %i: i64) {
  %tile = pl.make_tile addr(0) : !pl.tile<1x8xi32, vec>
  // CHECK:      pl.loop {
  // CHECK-NEXT:   pl.poll{{$}}
  // CHECK-NEXT: }
  pl.loop {
  }
  // Only a core of the same block can write a tile.
  // CHECK:      pl.loop {
  // CHECK-NEXT:   pl.poll yields{{$}}
  pl.loop {
    %item = pl.getval %tile[%i] : i32
  }
  // CHECK:      pl.for
  // CHECK-NEXT:   pl.poll yields across_blocks
  // CHECK-NEXT:   pl.getval
  pl.scope "break" {
    pl.for %try = %i to %i step %i {
      %ready = pl.getval %flags[%i] : i1
      scf.if %ready {
        pl.exit "break"
      }
    }
  }
  // A loop that always runs to its bound waits for nothing.
  // CHECK:      pl.for
  // CHECK-NEXT:   pl.getval
  pl.for %k = %i to %i step %i {
    %flag = pl.getval %flags[%k] : i1
  }
}
