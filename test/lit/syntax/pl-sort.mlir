// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @sort(
func.func @sort(%run: !pl.tile<1x256xf32, vec>, %f32: !pl.tile<8x64xf32, vec>, %ui32: !pl.tile<8x64xui32, vec>) {
  // CHECK: pl.sort32 %run, %f32, %ui32
  pl.sort32 %run, %f32, %ui32
  // CHECK: pl.sort32 %run, %f32, %ui32 tmp(%f32)
  pl.sort32 %run, %f32, %ui32 tmp(%f32)
  // CHECK: pl.mrgsort %run, %run block_len(64)
  pl.mrgsort %run, %run block_len(64)
  // CHECK: pl.mrgsort2 %run, %run[%run, %run, %run] exhausted
  pl.mrgsort2 %run, %run[%run, %run, %run] exhausted
  func.return
}
