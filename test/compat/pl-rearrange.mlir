//> a = floats(8, 16)
//> b = floats(8, 16)
//> u = integers(int32, 8, 16)
//> v = rng.integers(-2, 34, (8, 16), int32)
//> index = rng.permutation(128).astype(int32).reshape(8, 16)
//> column = floats(8, 1) * 9
//> part = floats(8, 16)
//> starts = rng.integers(0, 16, (8, 8), uint32) * 32
//> line = floats(32)
//> ranks = arange(32, dtype=uint32)
//> sevens = full(16, 7, uint32)
//> n = 9
//> memory = table(a, b, u, v, index, column, part, starts, line, ranks, sevens, width=512)
//> kernel(memory, out := zeros((32, 512), uint8), n)

!floats = !pl.tile<8x16xf32, vec>
!column = !pl.tile<8x1xf32, vec, layout = dn>
!row = !pl.tile<1x16xf32, vec>
!words = !pl.tile<8x16xi32, vec>
!counts = !pl.tile<1x16xi32, vec>
!bits = !pl.tile<8x32xui8, vec>
!codes = !pl.tile<8x32xi8, vec, valid_shape = [8, 16]>
!offsets = !pl.tile<8x8xui32, vec>
!padded = !pl.tile<8x16xf32, vec, pad = min>
!part = !pl.tile<8x16xf32, vec, valid_shape = [3, 9]>
!turned = !pl.tile<16x8xf32, vec>
!line = !pl.tile<1x32xf32, vec>
!records = !pl.tile<1x128xf32, vec>
!run = !pl.tile<1x64xf32, vec>
!ranks = !pl.tile<1x32xui32, vec>
!keys = !pl.tile<1x16xui32, vec>
!shorts = !pl.tile<1x32xui16, vec>

pl.kernel @pl_rearrange(%in: !pl.tensor<?x512xui8>, %out: !pl.tensor<?x512xui8>, %n: i32) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c5 = arith.constant 5 : i64
  %c8 = arith.constant 8 : i64
  %c16 = arith.constant 16 : i64
  %a = pl.make_tile addr(0) : !floats
  %b = pl.make_tile addr(512) : !floats
  %u = pl.make_tile addr(1024) : !words
  %v = pl.make_tile addr(1536) : !words
  %index = pl.make_tile addr(2048) : !words
  %column = pl.make_tile addr(2560) : !column
  %part = pl.make_tile addr(3072) : !part
  %starts = pl.make_tile addr(3584) : !offsets
  %line = pl.make_tile addr(4096) : !line
  %ranks = pl.make_tile addr(4608) : !ranks
  %sevens = pl.make_tile addr(5120) : !keys
  %inputs = pl.make_tile addr(0) : !pl.tile<11x512xui8, vec>
  pl.load %inputs, %in[%c0, %c0]
  %results = pl.make_tile addr(16384) : !pl.tile<32x512xui8, vec>
  pl.load %results, %out[%c0, %c0]
  %tmp = pl.make_tile addr(8192) : !floats
  %and = pl.make_tile addr(16384) : !words
  pl.and %and, %u, %v
  //> expect(out[0], u & v)
  %xor = pl.make_tile addr(16896) : !words
  pl.xor %xor, %u, %v, %tmp
  //> expect(out[1], u ^ v)
  %shl = pl.make_tile addr(17408) : !words
  pl.shl %shl, %u, %v
  //> expect(out[2], tile_elementwise.shl(u, v))
  %shr = pl.make_tile addr(17920) : !words
  pl.shr %shr, %u, %v
  //> expect(out[3], tile_elementwise.shr(u, v))
  %numbers = pl.make_tile addr(18432) : !counts
  pl.fill_index %numbers, %n
  //> expect(out[4], arange(16, dtype=int32) + n)
  //> packed = lambda truths: pad(packbits(truths, 1, "little"), [(0, 0), (0, 30)])
  %eq = pl.make_tile addr(18944) : !bits
  pl.eq %eq, %v, %n
  //> expect(out[5], packed(v == n))
  %ne = pl.make_tile addr(19456) : !bits
  pl.ne %ne, %v, %n
  //> expect(out[6], packed(v != n))
  %lt = pl.make_tile addr(19968) : !bits
  pl.lt %lt, %v, %n
  //> expect(out[7], packed(v < n))
  %le = pl.make_tile addr(20480) : !bits
  pl.le %le, %v, %n
  //> expect(out[8], packed(v <= n))
  %gt = pl.make_tile addr(20992) : !bits
  pl.gt %gt, %v, %n
  //> expect(out[9], packed(v > n))
  %ge = pl.make_tile addr(21504) : !bits
  pl.ge %ge, %v, %n
  //> expect(out[10], packed(v >= n))
  %chosen = pl.make_tile addr(22016) : !floats
  pl.select %chosen, %lt, %a, %b, %tmp
  //> expect(out[11], where(v < n, a, b))
  %codes = pl.make_tile addr(22528) : !codes
  pl.quant %codes, %a, %column
  //> expect(out[12], pad(tile_elementwise.quant(a, column), [(0, 0), (0, 16)]))
  %restored = pl.make_tile addr(23040) : !floats
  pl.dequant %restored, %codes, %column, %column
  //> expect(out[13], tile_elementwise.dequant(tile_elementwise.quant(a, column), column, column))
  %gathered = pl.make_tile addr(23552) : !floats
  pl.gather %gathered, %a, %index, %tmp, %c0
  //> expect(out[14], a.flat[index])
  %scattered = pl.make_tile addr(24064) : !floats
  pl.scatter %scattered, %a, %index
  //> expect(out[15], a.flat[argsort(index, None)])
  %blocks = pl.make_tile addr(24576) : !floats
  pl.gatherb %blocks, %a, %starts
  //> expect(out[16], tile_gather.gather(memory.ravel(), 0, starts[:, :2], 32))
  %odd = pl.make_tile addr(25088) : !floats
  pl.gathermask %odd, %a pattern_mode(2)
  //> expect(out[17], a[:, 1::2])
  %found = pl.make_tile addr(25600) : !counts
  //> expect(out[18], int32(4 * (v > 7).sum(axis=1)))
  %hits = pl.make_tile addr(26112) : !words
  pl.gather_compare %hits, %v, %sevens, %found, %tmp, %c0 cmp_mode(4)
  //> expect(out[19], int32(tile_gather.hits(v[0], 7, 4)))
  %padded = pl.make_tile addr(26624) : !padded
  pl.fillpad %padded, %part
  //> expect(out[20], tile_rearrange.fillpad(part[:3, :9], (8, 16), "min"))
  %turned = pl.make_tile addr(27136) : !turned
  pl.transpose %turned, %a
  //> expect(out[21], a.T)
  //> reduced = tile_reduce.REDUCTIONS
  %sums = pl.make_tile addr(27648) : !column
  pl.reduce_sum %sums, %a, %tmp dim(0)
  //> expect(out[22], float32(reduced["sum"](a, 0)))
  %peaks = pl.make_tile addr(28160) : !row
  pl.reduce_max %peaks, %a, %tmp dim(1)
  //> expect(out[23], float32(reduced["maximum"](a, 1)))
  %lows = pl.make_tile addr(28672) : !column
  pl.reduce_min %lows, %a, %tmp dim(0)
  //> expect(out[24], float32(reduced["minimum"](a, 0)))
  %argmax = pl.make_tile addr(29184) : !counts
  pl.argmax %argmax, %a, %tmp dim(1)
  //> expect(out[25], int32(reduced["argmax"](a, 1)))
  %argmin = pl.make_tile addr(29696) : !counts
  pl.argmin %argmin, %a, %tmp dim(1)
  //> expect(out[26], int32(reduced["argmin"](a, 1)))
  %sorted = pl.make_tile addr(30208) : !run
  pl.sort32 %sorted, %line, %ranks
  //> expect(out[27], tile_sort.sort32(line, ranks))
  %values = pl.reinterpret %a : !records
  %labels = pl.reinterpret %index : !pl.tile<1x128xui32, vec>
  %runs = pl.make_tile addr(12288) : !pl.tile<1x256xf32, vec>
  %long = pl.make_tile addr(13312) : !pl.tile<1x256xf32, vec>
  %head = pl.make_tile addr(13312) : !records
  pl.sort32 %runs, %values, %labels
  pl.mrgsort %long, %runs block_len(64)
  %merged = pl.make_tile addr(30720) : !records
  pl.move %merged, %head[]
  //> expect(out[28], tile_sort.merge(split(tile_sort.sort32(a.ravel(), index.ravel()), 4), float32)[:64])
  %spare = pl.make_tile addr(8192) : !records
  %twice = pl.make_tile addr(31232) : !records
  pl.mrgsort2 %twice, %spare[%sorted, %sorted]
  //> expect(out[29], tile_sort.merge([tile_sort.sort32(line, ranks)] * 2, float32))
  %bins = pl.make_tile addr(9216) : !pl.tile<1x256xui32, vec>
  %shorts = pl.reinterpret %line : !shorts
  %unused = pl.make_tile addr(8192) : !pl.tile<32x1xui8, vec>
  pl.histogram %bins, %shorts, %unused is_msb
  %upper = pl.make_tile addr(9728) : !words
  %counted = pl.make_tile addr(31744) : !words
  pl.move %counted, %upper[]
  //> expect(out[30], uint32(tile_histogram.histogram(line.view(uint16)[:32])[128:]))
  %corner = pl.slice %a[%c2, %c8][%c5, %c16] : !floats
  %inserted = pl.make_tile addr(32256) : !floats
  pl.move %inserted, %b[]
  pl.insert %inserted, %corner[%c1, %c0]
  //> expect(out[31], block([[b[:1]], [a[2:5, 8:], b[1:4, 8:]], [b[4:]]]))
  pl.store %results, %out[%c0, %c0]
}
