//> u = integers(uint32, 64)
//> v = integers(uint32, 64)
//> index = rng.permutation(64).astype(uint32)
//> starts = index % 16 * 32
//> m = flags()
//> bins = integers(uint16, 128)
//> memory = table(u, v, index, starts, m, bins)
//> kernel(memory, out := zeros((16, 256), uint8), extra := zeros((4, 64), uint32))

!inputs = !pl.tile<6x256xui8, vec>
!words = !pl.tile<3x64xui32, vec>
!results = !pl.tile<16x256xui8, vec>

pl.vector_function @body(%in: !inputs, %out: !results, %source: !words, %target: !words) {
  %c0 = arith.constant 0 : i64
  %c3 = arith.constant 3 : i64
  %c5 = arith.constant 5 : i64
  %c32 = arith.constant 32 : i64
  %c64 = arith.constant 64 : i64
  %c130 = arith.constant 130 : i64
  %c256 = arith.constant 256 : i64
  %c512 = arith.constant 512 : i64
  %c768 = arith.constant 768 : i64
  %c1024 = arith.constant 1024 : i64
  %c1280 = arith.constant 1280 : i64
  %c1536 = arith.constant 1536 : i64
  %c1792 = arith.constant 1792 : i64
  %c2048 = arith.constant 2048 : i64
  %c2304 = arith.constant 2304 : i64
  %c2816 = arith.constant 2816 : i64
  %c3072 = arith.constant 3072 : i64
  %c3328 = arith.constant 3328 : i64
  %c3584 = arith.constant 3584 : i64
  %c3840 = arith.constant 3840 : i64
  %u = vf.load_align %in, %c0 : !vf.reg<ui32>
  %v = vf.load_align %in, %c256 : !vf.reg<ui32>
  %index = vf.load_align %in, %c512 : !vf.reg<ui32>
  %starts = vf.load_align %in, %c768 : !vf.reg<ui32>
  %m = vf.load_mask %in, %c1024 : !vf.mask<b32>
  %bins = vf.load_align %in, %c1280 : !vf.reg<ui16>
  //> data, words = memory.ravel(), memory.ravel().view(uint32)
  %stride = arith.constant 2 : i16
  %one = arith.constant 1 : i16
  %second = vf.offset %in, %c256 : !vf.ptr<ui8>
  %twice = vf.load_align %second, %c32 dist(us_b16) : !vf.reg<ui16>
  vf.store_align %out, %c0, %twice
  //> expect(out[0:], access.load_align(data[288:], "US_B16", 2))
  %even, %odd = vf.load_pair %in, %c0 dist(dintlv_b32) : !vf.reg<ui32>, !vf.reg<ui32>
  vf.store_align %out, %c256, %even
  vf.store_align %out, %c512, %odd
  //> expect(out[1:], *access.load_align(data, "DINTLV_B32", 4))
  %blocks = vf.load_blocks %in, %c0, %stride, %m : !vf.reg<ui32>
  vf.store_align %out, %c768, %blocks
  //> expect(out[3:], access.load_blocks(data, m, 2))
  %shifted = vf.load_unalign %in, %c3 : !vf.reg<ui8>
  vf.store_align %out, %c1024, %shifted
  //> expect(out[4:], unaligned.load_unalign(data[3:]))
  %picked = vf.gather %source, %index, %m : !vf.reg<ui32>
  vf.store_align %out, %c1280, %picked
  //> expect(out[5:], gather.gather(words, index, m))
  %pieces = vf.gather_blocks %source, %starts, %m : !vf.reg<ui32>
  vf.store_align %out, %c1536, %pieces
  //> expect(out[6:], gather.gather(words, starts, m, "DATA_BLOCK_LOAD"))
  %permuted = vf.gather_lanes %v, %index : !vf.reg<ui32>
  vf.store_align %out, %c1792, %permuted
  //> expect(out[7:], gather.gather(v, index))
  vf.mem_bar mode(vld_vst)
  vf.store_align %out, %c2048, %u, %m dist(pack_b32)
  //> expect(out[8:], stored(access.store_align, u, m, "PACK_B32")[:256])
  vf.store_pair %out, %c2304, %u, %v dist(intlv_b32)
  //> expect(out[9:], stored(access.store_align, u, m, "INTLV_B32", v))
  vf.store_blocks %out, %c2816, %u, %one, %m
  //> expect(out[11:], stored(access.store_blocks, u, m, 1)[:256])
  vf.store_unalign %out, %c3072, %u, %c5
  //> expect(out[12:], stored(unaligned.store_unalign, u, 5)[:256])
  %bytes = vf.bit_cast %u : !vf.reg<ui8>
  %fine = vf.mask_cast %m : !vf.mask<b8>
  %counted = vf.histograms %bins, %bytes, %fine bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  vf.store_align %out, %c3328, %counted
  //> expect(out[13:], histogram.histograms(u.view(uint8), m, "BIN0", "FREQUENCY", bins))
  %tally = vf.tally : !vf.tally
  vf.tally_count %tally, %bytes, %fine
  %read = vf.tally_read %tally, %bins bin_type(bin1) hist_type(accumulate) : !vf.reg<ui16>
  vf.store_align %out, %c3584, %read
  //> expect(out[14:], histogram.histograms(u.view(uint8), m, "BIN1", "ACCUMULATE", bins))
  vf.clear_spr
  %kept = vf.squeeze %u, %m : !vf.reg<ui32>
  vf.store_align %out, %c3840, %kept
  //> expect(out[15:], squeeze.squeeze(u, m))
  vf.squeeze_store %target, %kept
  //> expect(extra[0], u[m[::4]])
  //> assert extra[3, 0] == 4 * m[::4].sum()
  %row1 = vf.offset %target, %c64 : !vf.ptr<ui32>
  vf.scatter %row1, %index, %v, %m
  //> expect(extra[1], gather.scatter(zeros(64, uint32), v, index, m))
  vf.store_mask_unalign %target, %c130, %m
  //> expect(extra[2, 2:], m[::4])
}

pl.kernel @vf_memory(%in: !pl.tensor<?x256xui8>, %out: !pl.tensor<?x256xui8>, %extra: !pl.tensor<4x64xui32>) {
  %c0 = arith.constant 0 : i64
  %from = pl.make_tile addr(0) : !inputs
  %to = pl.make_tile addr(8192) : !results
  pl.load %from, %in[%c0, %c0]
  pl.load %to, %out[%c0, %c0]
  %c3 = arith.constant 3 : i64
  %source = pl.make_tile addr(0) : !words
  %target = pl.make_tile addr(4096) : !words
  pl.load %target, %extra[%c0, %c0]
  pl.call @body(%from, %to, %source, %target)
  pl.store %target, %extra[%c0, %c0]
  %written = pl.get_spr : i64
  %word = arith.trunci %written : i64 to i32
  pl.setval %extra[%c3, %c0], %word
  pl.store %to, %out[%c0, %c0]
}
