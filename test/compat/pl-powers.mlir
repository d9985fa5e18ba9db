// Powers of integers and of floats.

//> kernel(whole := zeros(1, int64), real := zeros(1, float32), 5, 0.5)
//> assert (whole[0], real[0]) == (3**5, 1.5)
//> with raises(KernelError, match="negative exponent -1"):
//>     kernel(whole, real, -1, 0.5)

pl.kernel @pl_powers(%whole: !pl.tensor<1xi64>, %real: !pl.tensor<1xf32>, %n: i64, %x: f32) {
  %c0 = arith.constant 0 : i64
  %c3 = arith.constant 3 : i64
  %base = arith.constant 2.25 : f32
  %power = pl.pow %c3, %n : i64
  %root = pl.pow %base, %x : f32
  pl.setval %whole[%c0], %power
  pl.setval %real[%c0], %root
}
