// An AI-CPU kernel, which has one block however many are asked for, and its status.

//> kernel[8](runs := zeros(1, int64), 0)
//> assert runs[0] == 1
//> with raises(KernelError, match="failed with status -3"):
//>     kernel(runs, -3)
//> assert runs[0] == 2

pl.kernel @pl_aicpu(%runs: !pl.tensor<1xi64>, %status: i64) aicpu {
  %c0 = arith.constant 0 : i64
  %blocks = pl.get_block_num : i64
  %before = pl.getval %runs[%c0] : i64
  %after = arith.addi %before, %blocks : i64
  pl.setval %runs[%c0], %after
  pl.check_status %status
}
