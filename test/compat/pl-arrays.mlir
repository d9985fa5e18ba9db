// Arrays of scalars, rounding to whole numbers, and the marks of ambiguous values.

//> data = floats(1, 64) * 4
//> kernel(out := zeros(2, float32), rounded := data.copy(), -2.5, 7)
//> assert out.tolist() == [-2, -3]
//> expect(rounded, convert.truncate(data[0], ones(256, bool), "CEIL"))
//> with raises(KernelError, match="index -1 is out of range"):
//>     kernel(out, rounded, 0.0, -1)

pl.vector_function @round_up(%tile: !pl.tile<1x64xf32, vec>) {
  %c0 = arith.constant 0 : i64
  %x = vf.load_align %tile, %c0 : !vf.reg<f32>
  %up = vf.truncate %x round_mode(cast_ceil) : !vf.reg<f32>
  %same = vf.truncate %up {ambiguous.truncate} : !vf.reg<f32>
  vf.store_align %tile, %c0, %same
}

pl.kernel @pl_arrays(%out: !pl.tensor<2xf32>, %data: !pl.tensor<1x64xf32>, %x: f32, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c4 = arith.constant 4 : i64
  %index = pl.floordiv %n, %c4 {ambiguous.integer_division} : i64
  %pair = pl.make_array : !pl.array<2xf32>
  %down = pl.floor %x : f32
  %up = pl.ceil %x : f32
  pl.set_item %pair, %index, %down
  pl.set_item %pair, %c0, %up
  %first = pl.get_item %pair, %c0 : f32
  %second = pl.get_item %pair, %c1 : f32
  pl.setval %out[%c0], %first
  pl.setval %out[%c1], %second

  %tile = pl.make_tile addr(0) : !pl.tile<1x64xf32, vec>
  pl.load %tile, %data[%c0, %c0]
  pl.call @round_up(%tile)
  pl.store %tile, %data[%c0, %c0]
}
