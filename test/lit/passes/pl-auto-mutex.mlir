// RUN: pypto-opt %s --pl-auto-mutex | filecheck %s

!tile = !pl.tile<1x8xf32, vec>
!ring = !pl.tile_group<2, !tile>

// docs:begin
// CHECK-LABEL: pl.kernel @double_buffer(%x: !pl.tensor<8xf32>, %n: i64) {
// CHECK:       pl.lock_tiles [%a] pipe(mte2)
// CHECK:       pl.unlock_tiles [%a] pipe(mte2)
// CHECK-NEXT:  pl.lock_tiles [%a] pipe(v)
// CHECK-NEXT:  pl.exp %a, %a
// CHECK-NEXT:  pl.unlock_tiles [%a] pipe(v)
pl.kernel @double_buffer(%x: !pl.tensor<8xf32>, %n: i64) auto_mutex {
  %ring = pl.make_tile_group addrs([0, 32]) mutex_ids([[0], [1]]) : !ring
  %a = pl.next %ring : !tile
  pl.load %a, %x[%n]
  pl.exp %a, %a
}
// docs:end

pl.vector_function @body(%a: !tile, %b: !tile, %c: !tile) { }

// CHECK-LABEL: pl.kernel @pipes(%x: !pl.tensor<8xf32>, %n: i64) {
pl.kernel @pipes(%x: !pl.tensor<8xf32>, %n: i64) auto_mutex {
  %ring = pl.make_tile_group addrs([0, 32]) mutex_ids([[0], [1]]) : !ring
  %bare = pl.make_tile_group addrs([64, 96]) : !ring
  %a = pl.next %ring : !tile
  %b = pl.next %bare : !tile
  // CHECK: %b = pl.next
  // CHECK-NEXT: pl.lock_tiles [%a] pipe(mte2)
  // CHECK-NEXT: pl.load %a
  // CHECK-NEXT: pl.unlock_tiles [%a] pipe(mte2)
  pl.load %a, %x[%n]
  // CHECK-NEXT: pl.load %b
  pl.load %b, %x[%n]
  // CHECK-NEXT: pl.lock_tiles [%a] pipe(v)
  // CHECK-NEXT: pl.call @body
  // CHECK-NEXT: pl.unlock_tiles [%a] pipe(v)
  pl.call @body(%a, %b, %a)
  // CHECK-NEXT: pl.lock_tiles [%a] pipe(s)
  // CHECK-NEXT: pl.getval %a
  // CHECK-NEXT: pl.unlock_tiles [%a] pipe(s)
  %v = pl.getval %a[%n] : f32
  // CHECK-NEXT: pl.set_validshape
  pl.set_validshape %a[%n, %n]
}

// CHECK-LABEL: pl.kernel @chosen_at_run_time
pl.kernel @chosen_at_run_time(%x: !pl.tensor<8xf32>, %n: i64, %c: i1) auto_mutex {
  %ring = pl.make_tile_group addrs([0, 32]) mutex_ids([[0], [1]]) : !ring
  %plain = pl.make_tile addr(64) : !tile
  %cell = pl.cell : !pl.cell<!tile>
  pl.set %cell, %plain
  pl.for %i = %n to %n step %n {
    // CHECK: %held = pl.get
    // CHECK-NEXT: pl.lock_tiles [%held] pipe(mte3)
    %held = pl.get %cell : !tile
    pl.store %held, %x[%n]
    %slot = pl.slot %ring, %i : !tile
    %either = arith.select %c, %plain, %slot : !tile
    pl.set %cell, %either
  }
  // CHECK: pl.set %cell, %either
  // CHECK-NOT: lock_tiles
  pl.store %plain, %x[%n]
}

// A view keeps the ids of what it is made from. A scalar that is made from a tile passes none on.
// CHECK-LABEL: pl.kernel @views
// CHECK:       pl.lock_tiles [%view] pipe(v)
// CHECK-NEXT:  pl.add %view, %view, %plain_part
pl.kernel @views(%n: i64) auto_mutex {
  %ring = pl.make_tile_group addrs([0, 32]) mutex_ids([[0], [1]]) : !ring
  %a = pl.next %ring : !tile
  %part = pl.slice %a[%n, %n][%n, %n] : !tile
  %view = pl.reinterpret %part : !tile
  %rows = pl.valid_shape %a axis(0) : i64
  %plain = pl.make_tile addr(64) : !tile
  %plain_part = pl.slice %plain[%n, %n][%rows, %rows] : !tile
  pl.add %view, %view, %plain_part
}

// CHECK-LABEL: pl.kernel @off
// CHECK-NOT: lock_tiles
pl.kernel @off(%x: !pl.tensor<8xf32>, %n: i64) {
  %ring = pl.make_tile_group addrs([0, 32]) mutex_ids([[0], [1]]) : !ring
  %a = pl.next %ring : !tile
  pl.load %a, %x[%n]
}
