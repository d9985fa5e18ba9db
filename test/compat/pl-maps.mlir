// A function with a map, and a fused loop that ends with a reduction.

//> kernel(x := floats(8, 64), y := zeros((8, 64), float32), z := zeros((8, 8), float32))
//> expect(y[0], -x[0])
//> expect(z[:, 0], abs(x).max(axis=1))

!tile = !pl.tile<8x64xf32, vec>

pl.vector_function @negate.map(%in: !tile, %out: !tile) {
  %c0 = arith.constant 0 : i64
  %x = vf.load_align %in, %c0 : !vf.reg<f32>
  %y = vf.neg %x : !vf.reg<f32>
  vf.store_align %out, %c0, %y
}

pl.vector_function @negate(%in: !tile, %out: !tile) map(@negate.map) {
  %c0 = arith.constant 0 : i64
  %x = vf.load_align %in, %c0 : !vf.reg<f32>
  %y = vf.neg %x : !vf.reg<f32>
  vf.store_align %out, %c0, %y
}

pl.kernel @pl_maps(%x: !pl.tensor<8x64xf32>, %y: !pl.tensor<8x64xf32>, %z: !pl.tensor<8x8xf32>) {
  %c0 = arith.constant 0 : i64
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  %sizes = pl.make_tile addr(4096) : !tile
  %peaks = pl.make_tile addr(6144) : !pl.tile<8x8xf32, vec>
  pl.load %a, %x[%c0, %c0]
  pl.call @negate(%a, %b)
  pl.store %b, %y[%c0, %c0]
  pl.fused {
    pl.abs %sizes, %a {hint.unread}
    pl.reduce_max %peaks, %sizes, %b dim(0)
  }
  pl.store %peaks, %z[%c0, %c0]
}
