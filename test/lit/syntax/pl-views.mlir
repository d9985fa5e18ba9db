// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK: pl.kernel @views(%x: !pl.tensor<16x32xf32>, %p: !pl.ptr<f32>, %n: i64) {
pl.kernel @views(%x: !pl.tensor<16x32xf32>, %p: !pl.ptr<f32>, %n: i64) {
  // CHECK-NEXT: %bytes = pl.make_ptr %x : !pl.ptr<ui8>
  %bytes = pl.make_ptr %x : !pl.ptr<ui8>
  // CHECK-NEXT: %next = pl.addptr %p, %n : !pl.ptr<f32>
  %next = pl.addptr %p, %n : !pl.ptr<f32>
  // CHECK-NEXT: %absent = pl.is_null %p : i1
  %absent = pl.is_null %p : i1
  // CHECK-NEXT: %view = pl.make_tensor %next[%n][%n, %n] : !pl.tensor<?x32xf32>
  %view = pl.make_tensor %next[%n][%n, %n] : !pl.tensor<?x32xf32>
  // CHECK-NEXT: %pairs = pl.make_tensor %bytes[][] : !pl.tensor<4x32xf4E2M1FN, bytes>
  %pairs = pl.make_tensor %bytes[][] : !pl.tensor<4x32xf4E2M1FN, bytes>
  // CHECK-NEXT: pl.set_stride %pairs[%n, %n]
  pl.set_stride %pairs[%n, %n]
  // CHECK-NEXT: %tile = pl.make_tile addr(0) : !pl.tile<16x32xf32, vec>
  %tile = pl.make_tile addr(0) : !pl.tile<16x32xf32, vec>
  // CHECK-NEXT: %part = pl.slice %tile[%n, %n][%n, %n] : !pl.tile<16x32xf32, vec>
  %part = pl.slice %tile[%n, %n][%n, %n] : !pl.tile<16x32xf32, vec>
  // CHECK-NEXT: %nz = pl.reinterpret %tile : !pl.tile<16x32xf32, vec, layout = nz>
  %nz = pl.reinterpret %tile : !pl.tile<16x32xf32, vec, layout = nz>
  // CHECK-NEXT: pl.move %nz, %part[]
  pl.move %nz, %part[]
  // CHECK-NEXT: pl.move %part, %nz[%n, %n]
  pl.move %part, %nz[%n, %n]
  // CHECK-NEXT: pl.insert %tile, %part[%n, %n]
  pl.insert %tile, %part[%n, %n]
  // CHECK-NEXT: pl.store %part, %view[%n, %n] atomic
  pl.store %part, %view[%n, %n] atomic
  // CHECK-NEXT: %first = pl.getval %view[%n] flat : f32
  %first = pl.getval %view[%n] flat : f32
  // CHECK-NEXT: pl.init_output %x, %n, %n, %first
  pl.init_output %x, %n, %n, %first
  // CHECK-NEXT: pl.init_output %x, %n, %n, %first direct
  pl.init_output %x, %n, %n, %first direct
}
