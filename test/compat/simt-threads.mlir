// Threads: positions, a tile and a barrier, atomics, warps and groups, in a block and in a grid.

//> kernel[2](out := zeros((10, 64), int32), count := zeros(1, int32), kept := zeros(32, int64))
//> t = arange(64); lane = t % 32
//> assert (out[0] == t % 16 + 100 * (t // 16)).all() and (out[1] == out[0][::-1]).all()
//> assert (out[2] == t // 32 * 1024 + 496).all() and (out[3] == t ^ 1).all()
//> assert (out[4].view(uint32) == 0xAAAAAAAA & ((1 << lane) - 1)).all() and (out[5] == t % 2).all()
//> assert (out[6] == 0b1010).all() and (out[7] == t // 4 * 4 + t % 2).all()
//> assert (out[8] == t // 32).all() and (out[9] == 4 + 1 + 0).all()
//> assert count[0] == 3 * 64 and (kept == 1 + 3 * arange(32)).all()

!out = !pl.tensor<10x64xi32>
!row = !pl.tile<1x64xi32, vec>

simt.func @block(%out: !out, %row: !row) max_threads(64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c3 = arith.constant 3 : i64
  %c4 = arith.constant 4 : i64
  %c5 = arith.constant 5 : i64
  %c6 = arith.constant 6 : i64
  %c7 = arith.constant 7 : i64
  %c8 = arith.constant 8 : i64
  %c9 = arith.constant 9 : i64
  %c63 = arith.constant 63 : i64
  %one = arith.constant 1 : i32
  %width = arith.constant 32 : i32
  %hundred = arith.constant 100 : i32
  %thread = simt.linear_thread_idx : i32
  %t = pl.convert %thread unsigned : i64
  %x = simt.thread_idx axis(x) : i32
  %y = simt.thread_idx axis(y) : i32
  %hundreds = arith.muli %y, %hundred : i32
  %place = arith.addi %x, %hundreds : i32
  simt.store %out[%c0, %t], %place
  simt.store %row[%c0, %t], %place
  simt.barrier scope(block)
  %opposite = arith.subi %c63, %t : i64
  %mirrored = simt.load %row[%c0, %opposite] : i32
  simt.store %out[%c1, %t], %mirrored
  %sum = simt.reduce %thread kind(add) : i32
  simt.store %out[%c2, %t], %sum
  %partner = simt.shuffle %thread, %one, %width kind(xor) : i32
  simt.store %out[%c3, %t], %partner
  %lane = simt.lane_id : i32
  %bit = arith.andi %lane, %one : i32
  %is_odd = arith.cmpi eq, %bit, %one : i32
  %odd = simt.ballot %is_odd : i32
  %below = simt.lane_mask relation(lt) : i32
  %odd_below = arith.andi %odd, %below : i32
  simt.store %out[%c4, %t], %odd_below
  %has_voted = simt.in_mask %odd : i1
  %vote = pl.convert %has_voted : i32
  simt.store %out[%c5, %t], %vote
  %quad = simt.segment %c4, %width : i32
  %ranks = simt.group_ballot %quad, %is_odd : i32
  simt.store %out[%c6, %t], %ranks
  %pair = simt.partition %quad, %is_odd : i32
  simt.group_sync %pair
  %leader = simt.group_shuffle %pair, %thread, %c0 kind(index) : i32
  simt.store %out[%c7, %t], %leader
  %warp = simt.warp_idx : i32
  simt.store %out[%c8, %t], %warp
  %rows = simt.block_dim axis(y) : i32
  %layers = simt.grid_dim axis(z) : i32
  %layer = simt.block_idx axis(z) : i32
  %sizes = arith.addi %rows, %layers : i32
  %all = arith.addi %sizes, %layer : i32
  simt.store %out[%c9, %t], %all
}

simt.func @grid(%count: !pl.tensor<1xi32>) max_threads(64) {
  %c0 = arith.constant 0 : i64
  %one = arith.constant 1 : i32
  %true = arith.constant true
  simt.fence scope(grid)
  simt.nop cycles(5)
  simt.poll %true
  simt.pause
  %old = simt.atomic %count[%c0], %one kind(add) : i32
}

// As the passes leave a function: for a warp, and split at its barrier.
simt.func @split(%kept: !pl.tensor<32xi64>) max_threads(32) vectorized {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %start = arith.constant 0 : i32
  %point = simt.resume_point : i32
  %is_start = arith.cmpi eq, %point, %start : i32
  scf.if %is_start {
    %values = simt.ramp %c1 stride(3) : vector<32xi64>
    simt.spill %values slot(0)
    simt.barrier scope(block) resume_at(1)
  } else {
    %i = simt.ramp %c0 stride(1) : vector<32xi64>
    %values = simt.reload slot(0) : vector<32xi64>
    simt.store %kept[%i], %values
  }
}

pl.kernel @simt_threads(%out: !out, %count: !pl.tensor<1xi32>, %kept: !pl.tensor<32xi64>) {
  pl.section vector {
    %c1 = arith.constant 1 : i64
    %c3 = arith.constant 3 : i64
    %c4 = arith.constant 4 : i64
    %c16 = arith.constant 16 : i64
    %row = pl.make_tile addr(0) : !row
    simt.launch @block(%out, %row) threads(%c16, %c4, %c1)
    simt.launch @grid(%count) threads(%c16, %c4, %c1) grid(%c1, %c3, %c1)
    %c32 = arith.constant 32 : i64
    simt.launch @split(%kept) threads(%c32, %c1, %c1)
  }
}
