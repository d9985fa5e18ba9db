//> a = floats(8, 16)
//> b = floats(8, 16)
//> c = floats(8, 16)
//> row = floats(1, 16)
//> column = floats(8, 1)
//> part = floats(8, 16)
//> s = float32(0.3)
//> memory = table(a, b, c, row, column, part, width=512)
//> kernel(memory, out := zeros((36, 512), uint8), s)

!floats = !pl.tile<8x16xf32, vec>
!row = !pl.tile<1x16xf32, vec>
!column = !pl.tile<8x1xf32, vec, layout = dn>
!part = !pl.tile<8x16xf32, vec, valid_shape = [3, 9]>
!halves = !pl.tile<8x16xf16, vec>

pl.kernel @pl_arithmetic(%in: !pl.tensor<?x512xui8>, %out: !pl.tensor<?x512xui8>, %s: f32) {
  %c0 = arith.constant 0 : i64
  %a = pl.make_tile addr(0) : !floats
  %b = pl.make_tile addr(512) : !floats
  %c = pl.make_tile addr(1024) : !floats
  %row = pl.make_tile addr(1536) : !row
  %column = pl.make_tile addr(2048) : !column
  %part = pl.make_tile addr(2560) : !part
  %inputs = pl.make_tile addr(0) : !pl.tile<6x512xui8, vec>
  pl.load %inputs, %in[%c0, %c0]
  %results = pl.make_tile addr(16384) : !pl.tile<36x512xui8, vec>
  pl.load %results, %out[%c0, %c0]
  %tmp = pl.make_tile addr(8192) : !floats
  %add = pl.make_tile addr(16384) : !floats
  pl.add %add, %a, %b
  //> expect(out[0], tile_elementwise.add(a, b))
  %sub = pl.make_tile addr(16896) : !floats
  pl.sub %sub, %a, %b
  //> expect(out[1], tile_elementwise.sub(a, b))
  %mul = pl.make_tile addr(17408) : !floats
  pl.mul %mul, %a, %b
  //> expect(out[2], tile_elementwise.mul(a, b))
  %div = pl.make_tile addr(17920) : !floats
  pl.div %div, %a, %b
  //> expect(out[3], tile_elementwise.div(a, b))
  %maximum = pl.make_tile addr(18432) : !floats
  pl.maximum %maximum, %a, %b
  //> expect(out[4], tile_elementwise.maximum(a, b))
  %minimum = pl.make_tile addr(18944) : !floats
  pl.minimum %minimum, %a, %s
  //> expect(out[5], tile_elementwise.minimum(a, s))
  %neg = pl.make_tile addr(19456) : !floats
  pl.neg %neg, %a
  //> expect(out[6], tile_elementwise.neg(a))
  %abs = pl.make_tile addr(19968) : !floats
  pl.abs %abs, %a
  //> expect(out[7], tile_elementwise.abs(a))
  %relu = pl.make_tile addr(20480) : !floats
  pl.relu %relu, %a
  //> expect(out[8], tile_elementwise.relu(a))
  %recip = pl.make_tile addr(20992) : !floats
  pl.recip %recip, %a
  //> expect(out[9], tile_elementwise.recip(a))
  %exp = pl.make_tile addr(21504) : !floats
  pl.exp %exp, %abs
  //> expect(out[10], tile_elementwise.exp(abs(a)), ulps=2)
  %log = pl.make_tile addr(22016) : !floats
  pl.log %log, %abs
  //> expect(out[11], tile_elementwise.log(abs(a)), ulps=2)
  %sqrt = pl.make_tile addr(22528) : !floats
  pl.sqrt %sqrt, %abs
  //> expect(out[12], tile_elementwise.sqrt(abs(a)))
  %rsqrt = pl.make_tile addr(23040) : !floats
  pl.rsqrt %rsqrt, %abs
  //> expect(out[13], tile_elementwise.rsqrt(abs(a)))
  %expands = pl.make_tile addr(23552) : !floats
  pl.expands %expands, %s
  //> expect(out[14], full((8, 16), s))
  %expand_sub = pl.make_tile addr(24064) : !floats
  pl.expand_sub %expand_sub, %a, %column
  //> expect(out[15], a - column)
  %expand_mul = pl.make_tile addr(24576) : !floats
  pl.expand_mul %expand_mul, %a, %row dim(1)
  //> expect(out[16], a * row)
  %expand_div = pl.make_tile addr(25088) : !floats
  pl.expand_div %expand_div, %a, %column
  //> expect(out[17], a / column)
  %expand_max = pl.make_tile addr(25600) : !floats
  pl.expand_max %expand_max, %a, %row dim(1)
  //> expect(out[18], maximum(a, row))
  %expand_min = pl.make_tile addr(26112) : !floats
  pl.expand_min %expand_min, %a, %column
  //> expect(out[19], minimum(a, column))
  %add_relu = pl.make_tile addr(26624) : !floats
  pl.move %tmp, %a[]
  pl.add_relu %add_relu, %tmp, %b
  //> expect(out[20], maximum(a + b, 0))
  %sub_relu = pl.make_tile addr(27136) : !floats
  pl.move %tmp, %a[]
  pl.sub_relu %sub_relu, %tmp, %b
  //> expect(out[21], maximum(a - b, 0))
  %add_relu_cast = pl.make_tile addr(27648) : !halves
  pl.move %tmp, %a[]
  pl.add_relu_cast %add_relu_cast, %tmp, %b mode(cast_rint)
  //> expect(out[22], maximum(a + b, 0).astype(float16))
  %sub_relu_cast = pl.make_tile addr(28160) : !halves
  pl.move %tmp, %a[]
  pl.sub_relu_cast %sub_relu_cast, %tmp, %b mode(cast_rint)
  //> expect(out[23], maximum(a - b, 0).astype(float16))
  %mul_cast = pl.make_tile addr(28672) : !halves
  pl.move %tmp, %a[]
  pl.mul_cast %mul_cast, %tmp, %b mode(cast_rint)
  //> expect(out[24], (a * b).astype(float16))
  %mul_add_dst = pl.make_tile addr(29184) : !floats
  pl.move %mul_add_dst, %c[]
  pl.move %tmp, %a[]
  pl.mul_add_dst %mul_add_dst, %tmp, %b
  //> expect(out[25], a * b + c)
  %fused = pl.make_tile addr(29696) : !floats
  pl.move %fused, %c[]
  pl.fused_mul_add %fused, %a, %b
  //> expect(out[26], c * a + b)
  %fused_relu = pl.make_tile addr(30208) : !floats
  pl.move %fused_relu, %c[]
  pl.fused_mul_add_relu %fused_relu, %a, %b
  //> expect(out[27], maximum(c * a + b, 0))
  %addc = pl.make_tile addr(30720) : !floats
  pl.addc %addc, %a, %b, %c
  //> expect(out[28], a + b + c)
  %axpy = pl.make_tile addr(31232) : !floats
  pl.move %axpy, %c[]
  pl.axpy %axpy, %a, %s
  //> expect(out[29], tile_elementwise.axpy(c, a, s))
  %partadd = pl.make_tile addr(31744) : !floats
  pl.partadd %partadd, %a, %part
  //> expect(out[30], tile_elementwise.partial(add, a, a, part[:3, :9]))
  %partmul = pl.make_tile addr(32256) : !floats
  pl.partmul %partmul, %a, %part
  //> expect(out[31], tile_elementwise.partial(multiply, a, a, part[:3, :9]))
  %partmax = pl.make_tile addr(32768) : !floats
  pl.partmax %partmax, %a, %part
  //> expect(out[32], tile_elementwise.partial(maximum, a, a, part[:3, :9]))
  %partmin = pl.make_tile addr(33280) : !floats
  pl.partmin %partmin, %a, %part
  //> expect(out[33], tile_elementwise.partial(minimum, a, a, part[:3, :9]))
  %together = pl.make_tile addr(33792) : !floats
  pl.fused {
    pl.sub %together, %a, %b
    pl.mul %together, %together, %c
  }
  //> expect(out[34], (a - b) * c)
  %cast = pl.make_tile addr(34304) : !halves
  pl.cast %cast, %a mode(cast_floor)
  //> expect(out[35], tile_elementwise.cast(a, pl.DT_FP32, pl.DT_FP16, "FLOOR"))
  pl.store %results, %out[%c0, %c0]
}
