// RUN: pypto-opt %s --check-extents | filecheck %s

// CHECK:      pl.make_tile
// CHECK-NEXT: check.extent
// CHECK-NEXT: pl.set_validshape
// CHECK-NEXT: check.extent
// CHECK-NEXT: pl.load
// CHECK-NEXT: pl.barrier
// CHECK-NEXT: check.extent
// CHECK-NEXT: pl.neg
pl.kernel @tail(%x: !pl.tensor<?xf32>, %n: i64) {
  %tile = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
  pl.set_validshape %tile[%n, %n]
  pl.load %tile, %x[%n]
  pl.barrier pipe(all)
  pl.neg %tile, %tile
}
