// RUN: pypto-opt %s --check-extents | filecheck %s
// RUN: pypto-opt %s --check-extents --check-extents | filecheck %s

// docs:begin
// CHECK:      pl.make_tile addr(0) :
// CHECK-NEXT: pl.set_validshape %tile[%n, %n] {pypto.clients = ["check.extents"]}
// CHECK-NEXT: pl.load %tile, %x[%n] {pypto.clients = ["check.extents"]}
// CHECK-NEXT: pl.barrier pipe(all){{$}}
// CHECK-NEXT: pl.neg %tile, %tile {pypto.clients = ["check.extents"]}
// CHECK-NEXT: check.slice_start %tile, %n, %n
// CHECK-NEXT: pl.slice
pl.kernel @tail(%x: !pl.tensor<?xf32>, %n: i64) {
  %tile = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
  pl.set_validshape %tile[%n, %n]
  pl.load %tile, %x[%n]
  pl.barrier pipe(all)
  pl.neg %tile, %tile
  %part = pl.slice %tile[%n, %n][%n, %n] : !pl.tile<1x8xf32, vec>
}
// docs:end
