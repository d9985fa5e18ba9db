// A thread's conversions and scalar functions.

//> x, y, n = floats(40) * 4, zeros(40, float32), zeros((2, 40), int32)
//> kernel(x, y, n)
//> expect(y, tanh(x.astype(float64)).astype(float32), ulps=4)
//> expect(n[0], floor(x).astype(int32))
//> expect(n[1], bitwise_count(x.view(uint32)).astype(int32))

simt.func @threads(%x: !pl.tensor<40xf32>, %y: !pl.tensor<40xf32>, %n: !pl.tensor<2x40xi32>) max_threads(64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %thread = simt.linear_thread_idx : i32
  %i = pl.convert %thread unsigned : i64
  %value = simt.load %x[%i] : f32
  %tanh = simt.math [%value] function(tanh) : f32
  simt.store %y[%i], %tanh
  %floor = simt.cast %value mode(cast_floor) : i32
  simt.store %n[%c0, %i], %floor
  %bits = simt.bitcast %value : i32
  %ones = simt.bits [%bits] function(popcount) unsigned : i32
  simt.store %n[%c1, %i], %ones
}

pl.kernel @simt_math(%x: !pl.tensor<40xf32>, %y: !pl.tensor<40xf32>, %n: !pl.tensor<2x40xi32>) {
  %c1 = arith.constant 1 : i64
  %c40 = arith.constant 40 : i64
  pl.section vector {
    simt.launch @threads(%x, %y, %n) threads(%c40, %c1, %c1)
  }
}
