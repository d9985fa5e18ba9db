// A strided convolution of small whole numbers, with tails in its channels, filters and pixels.

//> x, w = (rng.integers(-3, 4, shape).astype(float16) for shape in ((1, 5, 6, 7), (9, 5, 2, 3)))
//> y = zeros((1, 9, 3, 7), float32)
//> kernel(x, w, y)
//> expect(y, tile_convolution.conv2d(x, w, (2, 1), (1, 1), (1, 0, 1, 1), 2).astype(float32))

pl.kernel @pl_convolution(%x: !pl.tensor<1x5x6x7xf16, nchw>, %w: !pl.tensor<9x5x2x3xf16>, %y: !pl.tensor<1x9x3x7xf32, nchw>) {
  pl.section cube {
    %c0 = arith.constant 0 : i64
    %c1 = arith.constant 1 : i64
    %c6 = arith.constant 6 : i64
    %c7 = arith.constant 7 : i64
    %c9 = arith.constant 9 : i64
    %c16 = arith.constant 16 : i64
    %c21 = arith.constant 21 : i64
    %two = arith.constant 2.0 : f16
    %image = pl.make_tile addr(0) : !pl.tile<1x1x8x8x16xf16, mat, layout = nc1hwc0, compact = 1>
    %filters = pl.make_tile addr(2048) : !pl.tile<1x2x3x16x16xf16, mat, layout = fractal_z, compact = 1>
    %left = pl.make_tile addr(0) : !pl.tile<32x96xf16, left>
    %right = pl.make_tile addr(0) : !pl.tile<96x16xf16, right>
    %acc = pl.make_tile addr(0) : !pl.tile<32x16xf32, acc>
    pl.set_validshape %image[%c1, %c1, %c6, %c7, %c16]
    pl.load_conv %image, %x[%c0, %c0, %c0, %c0]
    pl.load_conv %filters, %w[%c0, %c0, %c0, %c0]
    pl.img2col %left, %image, %c0, %c0, %two[%c1, %c0, %c1, %c1] kernel([2, 3]) stride([2, 1]) dilation([1, 1])
    pl.move %right, %filters[%c0, %c0]
    pl.matmul %acc, %left, %right
    pl.set_validshape %acc[%c21, %c9]
    pl.store %acc, %y[%c0, %c0, %c0, %c0]
  }
}
