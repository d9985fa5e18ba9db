// A pipelined loop, whose stages run in the serial order.

//> x, y = zeros(4, int64), zeros((2, 4), int64)
//> kernel(x, y)
//> assert y.tolist() == [[0, 1, 2, 3]] * 2

pl.kernel @pl_stages(%x: !pl.tensor<4xi64>, %y: !pl.tensor<2x4xi64>) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c4 = arith.constant 4 : i64
  pl.for %t = %c0 to %c4 step %c1 {
    pl.section cube {
      pl.stage loop(0) number(0) delay(0) {
        pl.setval %x[%c0], %t
      }
    }
    pl.sync_block
    pl.section vector {
      pl.stage loop(0) number(1) delay(1) {
        pl.await_stage number(0) lag(0) set_pipe(s) wait_pipe(s)
        %own = pl.get_subblock_idx : i64
        %value = pl.getval %x[%c0] : i64
        pl.setval %y[%own, %t], %value
      }
    }
    pl.sync_block
  }
}
