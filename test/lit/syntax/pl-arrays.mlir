// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: pl.kernel @arrays
pl.kernel @arrays(%i: i64) {
  // CHECK-NEXT: %gains = pl.make_array : !pl.array<4xf32>
  %gains = pl.make_array : !pl.array<4xf32>
  // CHECK-NEXT: %gain = pl.get_item %gains, %i : f32
  %gain = pl.get_item %gains, %i : f32
  // CHECK-NEXT: %down = pl.floor %gain : f32
  %down = pl.floor %gain : f32
  // CHECK-NEXT: %up = pl.ceil %gain : f32
  %up = pl.ceil %gain : f32
  // CHECK-NEXT: pl.set_item %gains, %i, %up
  pl.set_item %gains, %i, %up
}
