// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @rearrange(
func.func @rearrange(%padded: !pl.tile<8x64xf32, vec, pad = zero>, %f32: !pl.tile<8x64xf32, vec>, %narrow: !pl.tile<8x32xf32, vec, pad = min>) {
  // CHECK: pl.fillpad %padded, %f32
  pl.fillpad %padded, %f32
  // CHECK: pl.fillpad %padded, %narrow mode(expand)
  pl.fillpad %padded, %narrow mode(expand)
  // CHECK: pl.transpose %padded, %f32
  pl.transpose %padded, %f32
  func.return
}
