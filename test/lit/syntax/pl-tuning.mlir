// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

pl.kernel @tuning(%x: !pl.tensor<4x8xf32>, %n: i64) {
  // CHECK: pl.nop cycles(50)
  pl.nop cycles(50)
  // CHECK-NEXT: pl.icache_preload %n
  pl.icache_preload %n
  // CHECK-NEXT: pl.dsb scope(ub)
  pl.dsb scope(ub)
  // CHECK-NEXT: pl.wait_pre_task_end force
  pl.wait_pre_task_end force
  // CHECK-NEXT: pl.set_next_task_start
  pl.set_next_task_start
  // CHECK-NEXT: pl.mark_stamp pipe(mte2) id(7)
  pl.mark_stamp pipe(mte2) id(7)
  // CHECK-NEXT: %now = pl.get_cycle : i64
  %now = pl.get_cycle : i64
  // CHECK-NEXT: %tile = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
  %tile = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
  // CHECK-NEXT: pl.load %tile, %x[%n, %n] l2_cache_mode(notallocdrop)
  pl.load %tile, %x[%n, %n] l2_cache_mode(notallocdrop)
}
