//> a = floats(64)
//> b = floats(64)
//> c = floats(64)
//> m = flags()
//> memory = table(a, b, c, m)
//> s = float32(0.3)
//> kernel(memory, out := zeros((33, 256), uint8), s)

!inputs = !pl.tile<4x256xui8, vec>
!results = !pl.tile<33x256xui8, vec>

pl.vector_function @body(%in: !inputs, %out: !results, %s: f32) {
  %c0 = arith.constant 0 : i64
  %c256 = arith.constant 256 : i64
  %c512 = arith.constant 512 : i64
  %c768 = arith.constant 768 : i64
  %c1024 = arith.constant 1024 : i64
  %c1280 = arith.constant 1280 : i64
  %c1536 = arith.constant 1536 : i64
  %c1792 = arith.constant 1792 : i64
  %c2048 = arith.constant 2048 : i64
  %c2304 = arith.constant 2304 : i64
  %c2560 = arith.constant 2560 : i64
  %c2816 = arith.constant 2816 : i64
  %c3072 = arith.constant 3072 : i64
  %c3328 = arith.constant 3328 : i64
  %c3584 = arith.constant 3584 : i64
  %c3840 = arith.constant 3840 : i64
  %c4096 = arith.constant 4096 : i64
  %c4352 = arith.constant 4352 : i64
  %c4608 = arith.constant 4608 : i64
  %c4864 = arith.constant 4864 : i64
  %c5120 = arith.constant 5120 : i64
  %c5376 = arith.constant 5376 : i64
  %c5632 = arith.constant 5632 : i64
  %c5888 = arith.constant 5888 : i64
  %c6144 = arith.constant 6144 : i64
  %c6400 = arith.constant 6400 : i64
  %c6656 = arith.constant 6656 : i64
  %c6912 = arith.constant 6912 : i64
  %c7168 = arith.constant 7168 : i64
  %c7424 = arith.constant 7424 : i64
  %c7680 = arith.constant 7680 : i64
  %c7936 = arith.constant 7936 : i64
  %c8192 = arith.constant 8192 : i64
  %a = vf.load_align %in, %c0 : !vf.reg<f32>
  %b = vf.load_align %in, %c256 : !vf.reg<f32>
  %c = vf.load_align %in, %c512 : !vf.reg<f32>
  %m = vf.load_mask %in, %c768 : !vf.mask<b32>
  %sub = vf.sub %a, %b, %m : !vf.reg<f32>
  vf.store_align %out, %c0, %sub
  //> expect(out[0:], arithmetic.sub(a, b, m))
  %mul = vf.mul %a, %b, %m : !vf.reg<f32>
  vf.store_align %out, %c256, %mul
  //> expect(out[1:], arithmetic.mul(a, b, m))
  %max = vf.max %a, %b, %m : !vf.reg<f32>
  vf.store_align %out, %c512, %max
  //> expect(out[2:], arithmetic.max(a, b, m))
  %min = vf.min %a, %b, %m : !vf.reg<f32>
  vf.store_align %out, %c768, %min
  //> expect(out[3:], arithmetic.min(a, b, m))
  %prelu = vf.prelu %a, %b, %m : !vf.reg<f32>
  vf.store_align %out, %c1024, %prelu
  //> expect(out[4:], arithmetic.prelu(a, b, m))
  %add = vf.add %a, %b, %m merge(%c) : !vf.reg<f32>
  vf.store_align %out, %c1280, %add
  //> expect(out[5:], arithmetic.add(a, b, m, old=c))
  %abs = vf.abs %a, %m : !vf.reg<f32>
  vf.store_align %out, %c1536, %abs
  //> expect(out[6:], arithmetic.abs(a, m))
  %neg = vf.neg %a, %m : !vf.reg<f32>
  vf.store_align %out, %c1792, %neg
  //> expect(out[7:], arithmetic.neg(a, m))
  %relu = vf.relu %a, %m : !vf.reg<f32>
  vf.store_align %out, %c2048, %relu
  //> expect(out[8:], arithmetic.relu(a, m))
  %adds = vf.adds %a, %s, %m : !vf.reg<f32>
  vf.store_align %out, %c2304, %adds
  //> expect(out[9:], arithmetic.adds(a, s, m))
  %subs = vf.subs %a, %s, %m : !vf.reg<f32>
  vf.store_align %out, %c2560, %subs
  //> expect(out[10:], arithmetic.subs(a, s, m))
  %muls = vf.muls %a, %s, %m : !vf.reg<f32>
  vf.store_align %out, %c2816, %muls
  //> expect(out[11:], arithmetic.muls(a, s, m))
  %maxs = vf.maxs %a, %s, %m : !vf.reg<f32>
  vf.store_align %out, %c3072, %maxs
  //> expect(out[12:], arithmetic.maxs(a, s, m))
  %mins = vf.mins %a, %s, %m : !vf.reg<f32>
  vf.store_align %out, %c3328, %mins
  //> expect(out[13:], arithmetic.mins(a, s, m))
  %leaky_relu = vf.leaky_relu %a, %s, %m : !vf.reg<f32>
  vf.store_align %out, %c3584, %leaky_relu
  //> expect(out[14:], arithmetic.leaky_relu(a, s, m))
  %abs_sub = vf.abs_sub %a, %b, %m : !vf.reg<f32>
  vf.store_align %out, %c3840, %abs_sub
  //> expect(out[15:], composite.abs_sub(a, b, m))
  %axpy = vf.axpy %c, %a, %s, %m : !vf.reg<f32>
  vf.store_align %out, %c4096, %axpy
  //> expect(out[16:], composite.axpy_acc(c, a, s, m))
  %mul_add_dst = vf.mul_add_dst %c, %a, %b, %m : !vf.reg<f32>
  vf.store_align %out, %c4352, %mul_add_dst
  //> expect(out[17:], composite.mul_add_dst_acc(c, a, b, m))
  %mul_dst_add = vf.mul_dst_add %c, %a, %b, %m : !vf.reg<f32>
  vf.store_align %out, %c4608, %mul_dst_add
  //> expect(out[18:], composite.mul_dst_add_acc(c, a, b, m))
  %div = vf.div %a, %b, %m precision : !vf.reg<f32>
  vf.store_align %out, %c4864, %div
  //> expect(out[19:], math.div(a, b, m, precision=True))
  %sqrt = vf.sqrt %abs, %m : !vf.reg<f32>
  vf.store_align %out, %c5120, %sqrt
  //> expect(out[20:], math.sqrt(abs(a), m))
  %exp = vf.exp %abs, %m : !vf.reg<f32>
  vf.store_align %out, %c5376, %exp
  //> expect(out[21:], math.exp(abs(a), m), ulps=2)
  %ln = vf.ln %abs, %m : !vf.reg<f32>
  vf.store_align %out, %c5632, %ln
  //> expect(out[22:], math.ln(abs(a), m), ulps=2)
  %log2 = vf.log2 %abs, %m : !vf.reg<f32>
  vf.store_align %out, %c5888, %log2
  //> expect(out[23:], math.log2(abs(a), m), ulps=2)
  %log10 = vf.log10 %abs, %m : !vf.reg<f32>
  vf.store_align %out, %c6144, %log10
  //> expect(out[24:], math.log10(abs(a), m), ulps=2)
  %exp_sub = vf.exp_sub %a, %b, %m : !vf.reg<f32>
  vf.store_align %out, %c6400, %exp_sub
  //> expect(out[25:], composite.exp_sub(a, b, m), ulps=2)
  %half = vf.astype %a, %m round_mode(cast_floor) layout(one) : !vf.reg<f16>
  vf.store_align %out, %c6656, %half
  //> expect(out[26:], convert.astype(a, m, pl.DT_FP16, 1, "FLOOR", source=pl.DT_FP32))
  %scaled = vf.muls_cast %a, %s, %m : !vf.reg<f16>
  vf.store_align %out, %c6912, %scaled
  //> expect(out[27:], convert.muls_cast(a, s, m, pl.DT_FP16))
  %whole = vf.truncate %a, %m : !vf.reg<f32>
  vf.store_align %out, %c7168, %whole
  //> expect(out[28:], convert.truncate(a, m))
  %sum = vf.reduce_sum %a, %m : !vf.reg<f32>
  vf.store_align %out, %c7424, %sum
  //> expect(out[29:], reduce.reduce_sum(a, m))
  %peak = vf.reduce_max %a, %m : !vf.reg<f32>
  vf.store_align %out, %c7680, %peak
  //> expect(out[30:], reduce.reduce_max(a, m))
  %lows = vf.reduce_min %a, %m datablock : !vf.reg<f32>
  vf.store_align %out, %c7936, %lows
  //> expect(out[31:], reduce.reduce_min(a, m, datablock=True))
  %pairs = vf.pair_reduce_sum %a, %m : !vf.reg<f32>
  vf.store_align %out, %c8192, %pairs
  //> expect(out[32:], reduce.pair_reduce_sum(a, m))
}

pl.kernel @vf_arithmetic(%in: !pl.tensor<?x256xui8>, %out: !pl.tensor<?x256xui8>, %s: f32) {
  %c0 = arith.constant 0 : i64
  %from = pl.make_tile addr(0) : !inputs
  %to = pl.make_tile addr(8192) : !results
  pl.load %from, %in[%c0, %c0]
  pl.load %to, %out[%c0, %c0]
  pl.call @body(%from, %to, %s)
  pl.store %to, %out[%c0, %c0]
}
