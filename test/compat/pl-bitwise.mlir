//> a = floats(8, 16)
//> b = floats(8, 16)
//> n = integers(int32, 8, 16)
//> kernel(table(a, b, n, width=512), out := zeros((8, 512), uint8), filled := zeros(4, int32))

!floats = !pl.tile<8x16xf32, vec>
!ints = !pl.tile<8x16xi32, vec>

pl.kernel @pl_bitwise(%in: !pl.tensor<?x512xui8>, %out: !pl.tensor<?x512xui8>, %filled: !pl.tensor<4xi32>) {
  %c0 = arith.constant 0 : i64
  %c3 = arith.constant 3 : i64
  %five = arith.constant 5 : i32
  %a = pl.make_tile addr(0) : !floats
  %b = pl.make_tile addr(512) : !floats
  %n = pl.make_tile addr(1024) : !ints
  %inputs = pl.make_tile addr(0) : !pl.tile<3x512xui8, vec>
  pl.load %inputs, %in[%c0, %c0]
  %results = pl.make_tile addr(16384) : !pl.tile<8x512xui8, vec>
  pl.init_output %filled, %c0, %c3, %five direct
  //> assert filled.tolist() == [5, 5, 5, 0]
  %or = pl.make_tile addr(16384) : !ints
  pl.or %or, %n, %five
  //> expect(out[0], n | 5)
  %not = pl.make_tile addr(16896) : !ints
  pl.not %not, %n
  //> expect(out[1], ~n)
  %xor = pl.make_tile addr(17408) : !ints
  pl.xor %xor, %n, %five, %n
  //> expect(out[2], n ^ 5)
  %shr = pl.make_tile addr(17920) : !ints
  pl.shr %shr, %n, %five
  //> expect(out[3], n >> 5)
  %rem = pl.make_tile addr(18432) : !floats
  pl.rem %rem, %a, %b
  //> expect(out[4], tile_elementwise.rem(a, b))
  %sum = pl.make_tile addr(18944) : !floats
  pl.expand_add %sum, %a, %b dim(1)
  //> expect(out[5], a + b[:1])
  %exp = pl.make_tile addr(19456) : !floats
  pl.expand_expdif %exp, %a, %b
  //> expect(out[6], tile_elementwise.expdif(a, b[:, :1]), ulps=2)
  %product = pl.make_tile addr(19968) : !pl.tile<8x1xf32, vec>
  pl.reduce_prod %product, %a, %b dim(0)
  //> expect(out[7], array(tile_reduce.REDUCTIONS["prod"](a, 0)))
  pl.store %results, %out[%c0, %c0]
}
