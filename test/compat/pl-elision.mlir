// What the passes that elide copies leave behind.

//> kernel(x := floats(2, 64), y := zeros((4, 64), float32))
//> expect(y, vstack([-x, x]))

!tile = !pl.tile<2x64xf32, vec>

pl.kernel @pl_elision(%x: !pl.tensor<2x64xf32>, %y: !pl.tensor<4x64xf32>) {
  pl.section vector {
    %c0 = arith.constant 0 : i64
    %c2 = arith.constant 2 : i64
    %in = pl.make_tile addr(0) : !tile
    %out = pl.make_tile addr(512) : !tile
    pl.load %in, %x[%c0, %c0] borrows
    pl.expect_store %out, %y[%c0, %c0] borrows
    pl.neg %out, %in
    pl.store %out, %y[%c0, %c0] borrows
    pl.recall_tiles
    pl.store %in, %y[%c2, %c0]
  }
}
