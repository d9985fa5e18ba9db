// Products of small whole numbers, which are exact, and the cores of two mixed blocks.

//> a, b = rng.integers(-4, 5, (16, 64)), rng.integers(-4, 5, (64, 32))
//> a8, b8 = (matrix.astype(ml_dtypes.float8_e4m3fn) for matrix in (a, b))
//> a_scales, b_scales = full((16, 1, 2), 128, uint8), full((1, 32, 2), 129, uint8)
//> out, seen = zeros((3, 16, 32), float32), zeros((4, 4), int64)
//> kernel[2](a8, b8, a_scales, b_scales, out, seen)

!message = !pl.struct<"Message", number: i64>

pl.kernel @pl_cube(%a: !pl.tensor<16x64xf8E4M3FN>, %b: !pl.tensor<64x32xf8E4M3FN>, %a_scales: !pl.tensor<16x1x2xf8E8M0FNU>, %b_scales: !pl.tensor<1x32x2xf8E8M0FNU>, %out: !pl.tensor<3x16x32xf32>, %seen: !pl.tensor<4x4xi64>) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c3 = arith.constant 3 : i64
  %c40 = arith.constant 40 : i64
  %index = pl.get_block_idx : i64
  %message = pl.make_struct : !message
  %shared = pl.make_tile addr(0) : !pl.tile<16x32xf32, vec>
  pl.section cube {
    %a_mat = pl.make_tile addr(0) : !pl.tile<16x64xf8E4M3FN, mat>
    %b_mat = pl.make_tile addr(1024) : !pl.tile<64x32xf8E4M3FN, mat>
    %left = pl.make_tile addr(0) : !pl.tile<16x64xf8E4M3FN, left>
    %right = pl.make_tile addr(0) : !pl.tile<64x32xf8E4M3FN, right>
    %acc = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    pl.load %a_mat, %a[%c0, %c0]
    pl.load %b_mat, %b[%c0, %c0]
    pl.move %left, %a_mat[]
    pl.move %right, %b_mat[]
    pl.matmul %acc, %left, %right
    pl.matmul_acc %acc, %acc, %left, %right
    pl.store %acc, %out[%c0, %c0, %c0]
    //> expect(out[0], float32(2 * a @ b))

    %a_staged = pl.make_tile addr(4096) : !pl.tile<16x2xf8E8M0FNU, mat, layout = zz>
    %b_staged = pl.make_tile addr(5120) : !pl.tile<2x32xf8E8M0FNU, mat, layout = nn>
    %a_scale = pl.make_tile addr(0) : !pl.tile<16x2xf8E8M0FNU, scaleleft>
    %b_scale = pl.make_tile addr(0) : !pl.tile<2x32xf8E8M0FNU, scaleright>
    pl.load %a_staged, %a_scales[%c0, %c0, %c0]
    pl.load %b_staged, %b_scales[%c0, %c0, %c0]
    pl.move %a_scale, %a_staged[]
    pl.move %b_scale, %b_staged[]
    pl.matmul_mx %acc, %left, %right, %a_scale, %b_scale
    pl.matmul_mx_acc %acc, %acc, %left, %right, %a_scale, %b_scale
    pl.store %acc, %out[%c1, %c0, %c0] relu
    //> expect(out[1], float32(maximum(2 * (2 * a) @ (4 * b), 0)))

    pl.move %shared, %acc[]
    %number = arith.addi %index, %c40 : i64
    pl.set_field %message, %number field("number")
    pl.ssbuf_store %message, %c0
    pl.set_cross_core %c3 pipe(fix)
  }
  pl.section vector {
    pl.wait_cross_core %c3 pipe(mte3)
    pl.ssbuf_load %message, %c0
    %number = pl.get_field %message field("number") : i64
    %blocks = pl.get_block_num : i64
    %subblock = pl.get_subblock_idx : i64
    %subblocks = pl.get_subblock_num : i64
    pl.setval %seen[%index, %c0], %number
    pl.setval %seen[%index, %c1], %blocks
    pl.setval %seen[%index, %c2], %subblock
    pl.setval %seen[%index, %c3], %subblocks
    //> assert seen.tolist() == [[40, 2, 0, 2], [40, 2, 1, 2], [41, 2, 0, 2], [41, 2, 1, 2]]

    %is_first = arith.cmpi eq, %index, %c0 : i64
    scf.if %is_first {
      pl.store %shared, %out[%c2, %c0, %c0]
    }
    //> expect(out[2], float32(2 * (2 * a) @ (4 * b)))
  }
  pl.sync_block
  pl.sync_all core_type(mix)
}
