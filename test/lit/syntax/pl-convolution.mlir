// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @convolution(
// CHECK-SAME: !pl.tensor<?x20x8x8xf16, nchw>
// CHECK-SAME: !pl.tile<1x2x8x8x16xf16, mat, layout = nc1hwc0, compact = 1>
func.func @convolution(%x: !pl.tensor<?x20x8x8xf16, nchw>, %image: !pl.tile<1x2x8x8x16xf16, mat, layout = nc1hwc0, compact = 1>, %left: !pl.tile<64x32xf16, left>, %n: i64, %fill: f16) {
  // CHECK: pl.load_conv %image, %x[%n, %n, %n, %n]
  pl.load_conv %image, %x[%n, %n, %n, %n]
  // CHECK: pl.img2col %left, %image, %n, %n, %fill[%n, %n, %n, %n] kernel([3, 3]) stride([2, 1]) dilation([1, 2])
  pl.img2col %left, %image, %n, %n, %fill[%n, %n, %n, %n] kernel([3, 3]) stride([2, 1]) dilation([1, 2])
  func.return
}
