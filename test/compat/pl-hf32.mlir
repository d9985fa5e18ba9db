// A filled Mat tile, a slice of one, HF32, and the bias of an MX product.

//> a, biases = floats(32, 16), float32(rng.integers(-9, 9, (1, 16)))
//> ones = full((16, 64), 1, ml_dtypes.float8_e5m2)
//> out = zeros((4, 16, 16), float32)
//> a[16, :] = 1 + 2**-11
//> kernel(a, biases, ones, full((16, 1, 2), 128, uint8), out)

!square = !pl.tile<16x16xf32, mat>

pl.kernel @pl_hf32(%a: !pl.tensor<32x16xf32>, %biases: !pl.tensor<1x16xf32>, %ones: !pl.tensor<16x64xf8E5M2>, %scales: !pl.tensor<16x1x2xf8E8M0FNU>, %out: !pl.tensor<4x16x16xf32>) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c3 = arith.constant 3 : i64
  %c16 = arith.constant 16 : i64
  %c32 = arith.constant 32 : i64
  %two = arith.constant 2.0 : f32
  pl.section cube {
    %tall = pl.make_tile addr(0) : !pl.tile<32x16xf32, mat>
    %twos = pl.make_tile addr(2048) : !square
    %left = pl.make_tile addr(0) : !pl.tile<16x16xf32, left>
    %right = pl.make_tile addr(0) : !pl.tile<16x16xf32, right>
    %acc = pl.make_tile addr(0) : !pl.tile<16x16xf32, acc>
    pl.load %tall, %a[%c0, %c0]
    pl.expands_mat %twos, %two
    %lower = pl.slice %tall[%c16, %c0][%c32, %c16] : !pl.tile<32x16xf32, mat>
    pl.move %left, %lower[]
    pl.move %right, %twos[]
    pl.set_validshape %left[%c16, %c1]

    pl.enable_hf32
    pl.matmul %acc, %left, %right
    pl.store %acc, %out[%c0, %c0, %c0]
    //> expect(out[0], tile(2 * tile_hf32.rounded(a[16:, :1]), 16))

    pl.set_hf32_round_mode %c0
    pl.matmul %acc, %left, %right
    pl.store %acc, %out[%c1, %c0, %c0]
    //> expect(out[1], tile(2 * tile_hf32.rounded(a[16:, :1], ties_away=True), 16))

    pl.disable_hf32
    pl.matmul %acc, %left, %right
    pl.store %acc, %out[%c2, %c0, %c0]
    //> expect(out[2], tile(2 * a[16:, :1], 16))

    %a_mat = pl.make_tile addr(0) : !pl.tile<16x64xf8E5M2, mat>
    %b_mat = pl.make_tile addr(0) : !pl.tile<64x16xf8E5M2, mat, layout = zn>
    %a_staged = pl.make_tile addr(1024) : !pl.tile<16x2xf8E8M0FNU, mat, layout = zz>
    %b_staged = pl.make_tile addr(1024) : !pl.tile<2x16xf8E8M0FNU, mat, layout = nn>
    %row = pl.make_tile addr(2048) : !pl.tile<1x16xf32, mat>
    %a_left = pl.make_tile addr(0) : !pl.tile<16x64xf8E5M2, left>
    %b_right = pl.make_tile addr(0) : !pl.tile<64x16xf8E5M2, right>
    %a_scale = pl.make_tile addr(0) : !pl.tile<16x2xf8E8M0FNU, scaleleft>
    %b_scale = pl.make_tile addr(0) : !pl.tile<2x16xf8E8M0FNU, scaleright>
    %bias = pl.make_tile addr(0) : !pl.tile<1x16xf32, bias>
    pl.load %a_mat, %ones[%c0, %c0]
    pl.load %a_staged, %scales[%c0, %c0, %c0]
    pl.load %row, %biases[%c0, %c0]
    pl.move %a_left, %a_mat[]
    pl.move %b_right, %b_mat[]
    pl.move %a_scale, %a_staged[]
    pl.move %b_scale, %b_staged[]
    pl.move %bias, %row[]
    pl.matmul_mx %acc, %a_left, %b_right, %a_scale, %b_scale bias(%bias)
    pl.store %acc, %out[%c3, %c0, %c0]
    //> expect(out[3], tile(biases + 64 * 2 * 2, (16, 1)))
  }
}
