// Prints of threads.

//> table = "=== [TPRINT GlobalTensor] Data Type: int64, Layout: ND ===\nShape: [1]\n"
//> first = f"=> Block 0, thread 0\ni=0\n{table}       5\n"
//> second = f"=> Block 0, thread 1\ni=1\nAssertion failed: i < 1\n{table}       6\n"
//> assert kernel(array([5, 6])).output == first + second

simt.func @body(%x: !pl.tensor<2xi64>) max_threads(2) {
  %c1 = arith.constant 1 : i64
  %thread = simt.linear_thread_idx : i32
  %i = pl.convert %thread unsigned : i64
  simt.printf [%i] format("i=%d")
  %fits = arith.cmpi slt, %i, %c1 : i64
  simt.pto_assert %fits[] source("i < 1")
  simt.dump_data %x[%i][%c1]
}

pl.kernel @simt_debug(%x: !pl.tensor<2xi64>) {
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  pl.section vector {
    simt.launch @body(%x) threads(%c2, %c1, %c1)
  }
}
