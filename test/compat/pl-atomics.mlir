// Atomics on a window, advice to the device, and the clock.

//> kernel(x := full((2, 16), 6, uint32), old := zeros(12, uint32), times := zeros(2, int64))
//> names = "add sub max min and or xor exch inc dec".split()
//> updated = [tile_atomics.UPDATES[name](uint32(6), uint32(3)) for name in names]
//> assert x[1, 1:14].tolist() == [*updated, 3, 6, 3] and (x[0] == 6).all()
//> assert (old == 6).all() and times[0] < times[1]

pl.kernel @pl_atomics(%x: !pl.tensor<2x16xui32>, %old: !pl.tensor<12xui32>, %times: !pl.tensor<2xi64>) {
  pl.section vector {
    %c0 = arith.constant 0 : i64
    %c1 = arith.constant 1 : i64
    %three = arith.constant 3 : i32
    %six = arith.constant 6 : i32
    %start = pl.get_cycle : i64
    pl.setval %times[%c0], %start
    pl.wait_pre_task_end force
    pl.icache_preload %c1
    %tile = pl.make_tile addr(0) : !pl.tile<1x8xui32, vec>
    pl.load %tile, %x[%c0, %c0] l2_cache_mode(notallockeep)
    %w = pl.tensor_view %x[%c1, %c1][] : !pl.tensor<1x15xui32>
    %add = pl.atomic_add %w[%c0], %three : i32
    pl.setval %old[%c0], %add
    %sub = pl.atomic_sub %w[%c1], %three : i32
    pl.setval %old[%c1], %sub
    %c2 = arith.constant 2 : i64
    %max = pl.atomic_max %w[%c2], %three : i32
    pl.setval %old[%c2], %max
    %c3 = arith.constant 3 : i64
    %min = pl.atomic_min %w[%c3], %three : i32
    pl.setval %old[%c3], %min
    %c4 = arith.constant 4 : i64
    %and = pl.atomic_and %w[%c4], %three : i32
    pl.setval %old[%c4], %and
    %c5 = arith.constant 5 : i64
    %or = pl.atomic_or %w[%c5], %three : i32
    pl.setval %old[%c5], %or
    %c6 = arith.constant 6 : i64
    %xor = pl.atomic_xor %w[%c6], %three : i32
    pl.setval %old[%c6], %xor
    %c7 = arith.constant 7 : i64
    %exch = pl.atomic_exch %w[%c7], %three : i32
    pl.setval %old[%c7], %exch
    %c8 = arith.constant 8 : i64
    %inc = pl.atomic_inc %w[%c8], %three : i32
    pl.setval %old[%c8], %inc
    %c9 = arith.constant 9 : i64
    %dec = pl.atomic_dec %w[%c9], %three : i32
    pl.setval %old[%c9], %dec
    %c10 = arith.constant 10 : i64
    %cas = pl.atomic_cas %w[%c10], %six, %three : i32
    pl.setval %old[%c10], %cas
    %c11 = arith.constant 11 : i64
    %load = pl.atomic_load %w[%c11] : i32
    pl.setval %old[%c11], %load
    %c12 = arith.constant 12 : i64
    pl.atomic_store %w[%c12], %three
    pl.poll yields across_blocks at_once
    pl.nop cycles(10)
    pl.dsb scope(ddr)
    pl.mark_stamp pipe(s) id(1)
    pl.set_next_task_start
    %end = pl.get_cycle : i64
    pl.setval %times[%c1], %end
  }
}
