// RUN: pypto-opt %s --pl-insert-polls | filecheck %s

// docs:begin
// CHECK-LABEL: @wait_for_a_flag
// CHECK:       pl.loop {
// CHECK-NEXT:    pl.poll yields across_blocks
pl.kernel @wait_for_a_flag(%flags: !pl.tensor<4xi1>, %i: i64) {
  pl.scope "break" {
    pl.loop {
      %ready = pl.getval %flags[%i] : i1
      scf.if %ready {
        pl.exit "break"
      }
    }
  }
}
// docs:end

// CHECK-LABEL: @loops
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

// CHECK-LABEL: @what_a_loop_can_wait_for
pl.kernel @what_a_loop_can_wait_for(%x: !pl.tensor<1x8xi32>, %i: i64, %word: i32) {
  %tile = pl.make_tile addr(0) : !pl.tile<1x8xi32, vec>
  %job = pl.make_struct : !pl.struct<"Job", row: i64>
  // The tensor reaches the scalar through a tile.
  // CHECK:      pl.loop {
  // CHECK-NEXT:   pl.poll yields across_blocks
  pl.loop {
    pl.load %tile, %x[%i, %i]
    %item = pl.getval %tile[%i] : i32
  }
  // An atomic store reads its tensor, but brings nothing into the core.
  // CHECK:      pl.loop {
  // CHECK-NEXT:   pl.poll yields{{$}}
  pl.loop {
    pl.store %tile, %x[%i, %i] atomic
    %item = pl.getval %tile[%i] : i32
  }
  // The cores of a block share SSBUF.
  // CHECK:      pl.loop {
  // CHECK-NEXT:   pl.poll yields{{$}}
  pl.loop {
    pl.ssbuf_load %job, %i
  }
  // No data reaches a scalar, and no other core can change a valid shape or a struct.
  // CHECK:      pl.loop {
  // CHECK-NEXT:   pl.poll{{$}}
  pl.loop {
    pl.load %tile, %x[%i, %i]
    pl.setval %x[%i], %word
    %rows = pl.valid_shape %tile axis(0) : i64
    %row = pl.get_field %job field("row") : i64
  }
  // The exit leaves only a scope inside the loop.
  // CHECK:      pl.for
  // CHECK-NEXT:   pl.scope "continue"
  pl.for %k = %i to %i step %i {
    pl.scope "continue" {
      %item = pl.getval %x[%k] : i32
      pl.exit "continue"
    }
  }
}

// A poll that is there already gets the flags that its loop needs.
// CHECK-LABEL: @edited
// CHECK:       pl.loop {
// CHECK-NEXT:    pl.poll yields across_blocks
// CHECK-NEXT:    pl.getval
pl.kernel @edited(%flags: !pl.tensor<4xi1>, %i: i64) {
  pl.loop {
    pl.poll
    %ready = pl.getval %flags[%i] : i1
  }
}

// CHECK-LABEL: @atomics
pl.kernel @atomics(%lock: !pl.tensor<1xi32>, %i: i64, %word: i32) {
  // CHECK:      pl.loop {
  // CHECK-NEXT:   pl.poll yields across_blocks{{$}}
  // CHECK-NEXT:   pl.atomic_exch
  // CHECK-NEXT:   pl.poll yields across_blocks at_once
  // CHECK-NEXT:   pl.atomic_store
  // CHECK-NEXT:   pl.poll yields across_blocks at_once
  // CHECK-NEXT: }
  pl.loop {
    %old = pl.atomic_exch %lock[%i], %word : i32
    pl.atomic_store %lock[%i], %old
    pl.poll yields across_blocks at_once
  }
  // CHECK:      pl.for
  // CHECK-NEXT:   pl.atomic_add
  // CHECK-NEXT: }
  pl.for %k = %i to %i step %i {
    %ticket = pl.atomic_add %lock[%i], %word : i32
  }
  // A loop that sleeps between its reads is waiting, although it runs to its bound.
  // CHECK:      pl.for
  // CHECK-NEXT:   pl.poll yields across_blocks
  pl.for %k = %i to %i step %i {
    %flag = pl.getval %lock[%i] : i32
    pl.nop cycles(50)
  }
}
