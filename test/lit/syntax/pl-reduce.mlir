// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @reduce(
func.func @reduce(%column: !pl.tile<8x1xf32, vec>, %f32: !pl.tile<8x64xf32, vec>, %i32: !pl.tile<8x64xi32, vec>, %ui16: !pl.tile<8x64xui16, vec>) {
  // CHECK: pl.reduce_sum %column, %f32, %f32 dim(0)
  pl.reduce_sum %column, %f32, %f32 dim(0)
  // CHECK: pl.reduce_prod %column, %f32, %f32 dim(0)
  pl.reduce_prod %column, %f32, %f32 dim(0)
  // CHECK: pl.reduce_max %f32, %f32, %f32 dim(1)
  pl.reduce_max %f32, %f32, %f32 dim(1)
  // CHECK: pl.reduce_min %column, %f32, %f32 dim(0)
  pl.reduce_min %column, %f32, %f32 dim(0)
  // CHECK: pl.argmax %i32, %f32, %f32 dim(0)
  pl.argmax %i32, %f32, %f32 dim(0)
  // CHECK: pl.argmin %ui16, %f32, %f32 dim(1)
  pl.argmin %ui16, %f32, %f32 dim(1)
  func.return
}
