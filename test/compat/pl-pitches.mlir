// A row tail through tiles that are read as they were written, and a split that converts.

//> a, b = rng.integers(-4, 5, (32, 32)), rng.integers(-4, 5, (32, 32))
//> out, halves = zeros((32, 32), float32), zeros((10, 32), float16)
//> kernel[1](float16(a), float16(b), out, halves)

pl.kernel @pl_pitches(%a: !pl.tensor<32x32xf16>, %b: !pl.tensor<32x32xf16>, %out: !pl.tensor<32x32xf32>, %halves: !pl.tensor<10x32xf16>) {
  %c0 = arith.constant 0 : i64
  %c5 = arith.constant 5 : i64
  %c10 = arith.constant 10 : i64
  %c32 = arith.constant 32 : i64
  %half = pl.make_tile addr(0) : !pl.tile<16x32xf16, vec>
  pl.section cube {
    %a_mat = pl.make_tile addr(0) : !pl.tile<32x32xf16, mat>
    %b_mat = pl.make_tile addr(2048) : !pl.tile<32x32xf16, mat>
    %left = pl.make_tile addr(0) : !pl.tile<32x32xf16, left, compact = as_written>
    %right = pl.make_tile addr(0) : !pl.tile<32x32xf16, right, compact = as_written>
    %acc = pl.make_tile addr(0) : !pl.tile<32x32xf32, acc, compact = as_written>
    pl.load %a_mat, %a[%c0, %c0]
    pl.load %b_mat, %b[%c0, %c0]
    pl.set_validshape %left[%c10, %c32]
    pl.set_validshape %acc[%c10, %c32]
    pl.move %left, %a_mat[]
    pl.move %right, %b_mat[]
    pl.matmul %acc, %left, %right
    pl.store %acc, %out[%c0, %c0]
    //> expect(out, float32(a[:10] @ b))
    pl.move %half, %acc[] mode(dualmodesplitm) relu
    pl.set_cross_core %c0 pipe(fix)
  }
  pl.section vector {
    pl.wait_cross_core %c0 pipe(mte3)
    %subblock = pl.get_subblock_idx : i64
    %row = arith.muli %subblock, %c5 : i64
    pl.set_validshape %half[%c5, %c32]
    pl.store %half, %halves[%row, %c0]
    //> expect(halves, float16(maximum(a[:10] @ b, 0)))
  }
}
