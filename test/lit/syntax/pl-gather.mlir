// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @gather(
func.func @gather(%f32: !pl.tile<8x64xf32, vec>, %i32: !pl.tile<8x64xi32, vec>, %n: i64, %ui32: !pl.tile<8x64xui32, vec>, %offsets: !pl.tile<8x8xui32, vec>) {
  // CHECK: pl.gather %f32, %f32, %i32, %f32, %n
  pl.gather %f32, %f32, %i32, %f32, %n
  // CHECK: pl.gather_compare %i32, %f32, %ui32, %i32, %f32, %n cmp_mode(4)
  pl.gather_compare %i32, %f32, %ui32, %i32, %f32, %n cmp_mode(4)
  // CHECK: pl.scatter %f32, %f32, %i32
  pl.scatter %f32, %f32, %i32
  // CHECK: pl.gatherb %f32, %f32, %offsets
  pl.gatherb %f32, %f32, %offsets
  // CHECK: pl.gathermask %ui32, %f32 pattern_mode(2)
  pl.gathermask %ui32, %f32 pattern_mode(2)
  func.return
}
