//> u = integers(uint32, 64)
//> v = integers(uint32, 64)
//> counts = arange(-8, 56, dtype=int32)
//> m = flags()
//> k = flags()
//> g = flags()
//> memory = table(u, v, counts, m, k, g)
//> n = int(counts[m[::4]][5])
//> kernel(memory, out := zeros((46, 256), uint8), n)

!inputs = !pl.tile<6x256xui8, vec>
!results = !pl.tile<46x256xui8, vec>

pl.vector_function @body(%in: !inputs, %out: !results, %n: i32) {
  %c0 = arith.constant 0 : i64
  %c5 = arith.constant 5 : i64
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
  %c8448 = arith.constant 8448 : i64
  %c8704 = arith.constant 8704 : i64
  %c8960 = arith.constant 8960 : i64
  %c9216 = arith.constant 9216 : i64
  %c9472 = arith.constant 9472 : i64
  %c9728 = arith.constant 9728 : i64
  %c9984 = arith.constant 9984 : i64
  %c10240 = arith.constant 10240 : i64
  %c10496 = arith.constant 10496 : i64
  %c10752 = arith.constant 10752 : i64
  %c11008 = arith.constant 11008 : i64
  %c11264 = arith.constant 11264 : i64
  %c11520 = arith.constant 11520 : i64
  %u = vf.load_align %in, %c0 : !vf.reg<ui32>
  %v = vf.load_align %in, %c256 : !vf.reg<ui32>
  %counts = vf.load_align %in, %c512 : !vf.reg<i32>
  %m = vf.load_mask %in, %c768 : !vf.mask<b32>
  %k = vf.load_mask %in, %c1024 : !vf.mask<b32>
  %g = vf.load_mask %in, %c1280 : !vf.mask<b32>
  %and = vf.and %u, %v, %m : !vf.reg<ui32>
  vf.store_align %out, %c0, %and
  //> expect(out[0:], logic.and_(u, v, m))
  %or = vf.or %u, %v, %m : !vf.reg<ui32>
  vf.store_align %out, %c256, %or
  //> expect(out[1:], logic.or_(u, v, m))
  %xor = vf.xor %u, %v, %m : !vf.reg<ui32>
  vf.store_align %out, %c512, %xor
  //> expect(out[2:], logic.xor(u, v, m))
  %not = vf.not %u, %m : !vf.reg<ui32>
  vf.store_align %out, %c768, %not
  //> expect(out[3:], logic.not_(u, m))
  %left = vf.shift_left %u, %counts, %m : !vf.reg<ui32>
  vf.store_align %out, %c1024, %left
  //> expect(out[4:], logic.shift_left(u, counts, m))
  %signed = vf.bit_cast %u : !vf.reg<i32>
  %right = vf.shift_right %signed, %c5, %m : !vf.reg<i32>
  vf.store_align %out, %c1280, %right
  //> expect(out[5:], logic.shift_right(u.view(int32), 5, m))
  %low, %high = vf.mull %u, %v, %m : !vf.reg<ui32>, !vf.reg<ui32>
  vf.store_align %out, %c1536, %low
  vf.store_align %out, %c1792, %high
  //> expect(out[6:], *composite.mull(u, v, m))
  %carry, %sum = vf.addc %u, %v, %k, %m : !vf.mask<b32>, !vf.reg<ui32>
  vf.store_mask %out, %c2048, %carry
  vf.store_align %out, %c2304, %sum
  //> expect(out[8:], *composite.addc(u, v, k, m))
  %borrow, %rest = vf.subc %u, %v, %k, %m : !vf.mask<b32>, !vf.reg<ui32>
  vf.store_mask %out, %c2560, %borrow
  vf.store_align %out, %c2816, %rest
  //> expect(out[10:], *composite.subc(u, v, k, m))
  %eq = vf.eq %counts, %n, %m : !vf.mask<b32>
  vf.store_mask %out, %c3072, %eq
  //> expect(out[12:], compare.eq(counts, n, m))
  %ne = vf.ne %counts, %n, %m : !vf.mask<b32>
  vf.store_mask %out, %c3328, %ne
  //> expect(out[13:], compare.ne(counts, n, m))
  %lt = vf.lt %counts, %n, %m : !vf.mask<b32>
  vf.store_mask %out, %c3584, %lt
  //> expect(out[14:], compare.lt(counts, n, m))
  %le = vf.le %counts, %n, %m : !vf.mask<b32>
  vf.store_mask %out, %c3840, %le
  //> expect(out[15:], compare.le(counts, n, m))
  %gt = vf.gt %counts, %n, %m : !vf.mask<b32>
  vf.store_mask %out, %c4096, %gt
  //> expect(out[16:], compare.gt(counts, n, m))
  %ge = vf.ge %counts, %n, %m : !vf.mask<b32>
  vf.store_mask %out, %c4352, %ge
  //> expect(out[17:], compare.ge(counts, n, m))
  %chosen = vf.select %u, %v, %m : !vf.reg<ui32>
  vf.store_align %out, %c4608, %chosen
  //> expect(out[18:], compare.select(u, v, m))
  %thirds = vf.create_mask pattern(m3) : !vf.mask<b16>
  vf.store_mask %out, %c4864, %thirds
  //> expect(out[19:], mask.create_mask("M3", 128))
  %tail = vf.update_mask %n : !vf.mask<b32>
  vf.store_mask %out, %c5120, %tail
  //> expect(out[20:], mask.update_mask(n, 64))
  %spelt = vf.mask_gen_with_reg_tensor %u offset(3) : !vf.mask<b32>
  vf.store_mask %out, %c5376, %spelt
  //> expect(out[21:], mask.mask_gen_with_reg_tensor(u, 3))
  %fine = vf.mask_cast %m : !vf.mask<b8>
  vf.store_mask %out, %c5632, %fine
  //> expect(out[22:], m)
  %lanes = vf.respace %m : vector<64xi1>
  %spaced = vf.respace %lanes : !vf.mask<b32>
  vf.store_mask %out, %c5888, %spaced
  //> expect(out[23:], mask.from_lanes(m[::4]))
  %mask_and = vf.mask_and %m, %k, %g : !vf.mask<b32>
  vf.store_mask %out, %c6144, %mask_and
  //> expect(out[24:], logic.and_(m, k, g))
  %mask_or = vf.mask_or %m, %k, %g : !vf.mask<b32>
  vf.store_mask %out, %c6400, %mask_or
  //> expect(out[25:], logic.or_(m, k, g))
  %mask_xor = vf.mask_xor %m, %k, %g : !vf.mask<b32>
  vf.store_mask %out, %c6656, %mask_xor
  //> expect(out[26:], logic.xor(m, k, g))
  %mask_select = vf.mask_select %m, %k, %g : !vf.mask<b32>
  vf.store_mask %out, %c6912, %mask_select
  //> expect(out[27:], compare.select(m, k, g))
  %mask_not = vf.mask_not %m, %g : !vf.mask<b32>
  vf.store_mask %out, %c7168, %mask_not
  //> expect(out[28:], logic.not_(m, g))
  %mask_interleave0, %mask_interleave1 = vf.mask_interleave %m, %k width(16) : !vf.mask<b32>, !vf.mask<b32>
  vf.store_mask %out, %c7424, %mask_interleave0
  vf.store_mask %out, %c7680, %mask_interleave1
  //> expect(out[29:], *rearrange.interleave(m, k, uint16))
  %mask_de_interleave0, %mask_de_interleave1 = vf.mask_de_interleave %m, %k width(16) : !vf.mask<b32>, !vf.mask<b32>
  vf.store_mask %out, %c7936, %mask_de_interleave0
  vf.store_mask %out, %c8192, %mask_de_interleave1
  //> expect(out[31:], *rearrange.de_interleave(m, k, uint16))
  %mask_pack = vf.mask_pack %m part(upper) : !vf.mask<b16>
  vf.store_mask %out, %c8448, %mask_pack
  //> expect(out[33:], rearrange.pack(m, "UPPER"))
  %mask_unpack = vf.mask_unpack %thirds : !vf.mask<b32>
  vf.store_mask %out, %c8704, %mask_unpack
  //> expect(out[34:], rearrange.unpack(mask.create_mask("M3", 128)))
  %interleave0, %interleave1 = vf.interleave %u, %v : !vf.reg<ui32>, !vf.reg<ui32>
  vf.store_align %out, %c8960, %interleave0
  vf.store_align %out, %c9216, %interleave1
  //> expect(out[35:], *rearrange.interleave(u, v))
  %de_interleave0, %de_interleave1 = vf.de_interleave %u, %v : !vf.reg<ui32>, !vf.reg<ui32>
  vf.store_align %out, %c9472, %de_interleave0
  vf.store_align %out, %c9728, %de_interleave1
  //> expect(out[37:], *rearrange.de_interleave(u, v))
  %packed = vf.pack %u part(upper) : !vf.reg<ui16>
  vf.store_align %out, %c9984, %packed
  //> expect(out[39:], rearrange.pack(u, "UPPER"))
  %wide = vf.unpack %signed : !vf.reg<i64>
  vf.store_align %out, %c10240, %wide
  //> expect(out[40:], rearrange.unpack(u.view(int32)))
  %ranks = vf.unsqueeze %m : !vf.reg<ui32>
  vf.store_align %out, %c10496, %ranks
  //> expect(out[41:], rearrange.unsqueeze(m, uint32))
  %down = vf.arange %n order(decrease_order) : !vf.reg<i32>
  vf.store_align %out, %c10752, %down
  //> expect(out[42:], rearrange.arange(n, int32, "DECREASE_ORDER"))
  %filled = vf.full %u, %m pos(highest) : !vf.reg<ui32>
  vf.store_align %out, %c11008, %filled
  //> expect(out[43:], move.full(u, m, "HIGHEST"))
  %moved = vf.move %u, %m merge(%v) : !vf.reg<ui32>
  vf.store_align %out, %c11264, %moved
  //> expect(out[44:], move.move(u, m, v))
  %spr = vf.get_mask_spr width(b32) : !vf.mask<b32>
  vf.store_mask %out, %c11520, %spr
  //> expect(out[45:], special.get_mask_spr(0, 1234567, 32))
}

pl.kernel @vf_logic(%in: !pl.tensor<?x256xui8>, %out: !pl.tensor<?x256xui8>, %n: i32) {
  %c0 = arith.constant 0 : i64
  %c1234567 = arith.constant 1234567 : i64
  %from = pl.make_tile addr(0) : !inputs
  %to = pl.make_tile addr(8192) : !results
  pl.load %from, %in[%c0, %c0]
  pl.load %to, %out[%c0, %c0]
  pl.set_mask_mode
  pl.set_vec_mask %c0, %c1234567
  pl.call @body(%from, %to, %n)
  pl.store %to, %out[%c0, %c0]
}
