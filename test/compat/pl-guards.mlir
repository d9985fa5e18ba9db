// A guarded announcement, and a poll that accounts for work.

//> kernel(x := floats(2, 64), y := zeros((2, 64), float32), 1)
//> expect(y, -x)
//> with raises(KernelError): kernel(x, y := zeros((2, 64), float32), 99)
//> assert not y.any()

!tile = !pl.tile<2x64xf32, vec>

pl.kernel @pl_guards(%x: !pl.tensor<2x64xf32>, %y: !pl.tensor<2x64xf32>, %mutex: i64) {
  pl.section vector {
    %c0 = arith.constant 0 : i64
    %c32 = arith.constant 32 : i64
    %in = pl.make_tile addr(0) : !tile
    %out = pl.make_tile addr(512) : !tile
    pl.poll work(%c32)
    pl.load %in, %x[%c0, %c0] borrows
    pl.expect_store %out, %y[%c0, %c0] borrows
    %is_valid = arith.cmpi ult, %mutex, %c32 : i64
    pl.guard_store %out, %is_valid
    pl.neg %out, %in
    pl.mutex_lock %mutex pipe(mte3)
    pl.store %out, %y[%c0, %c0] borrows
  }
}
