// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @negative_delay() {
  // expected-error @+1 {{has the delay -1, but it must be in [0, 2147483647]}}
  pl.nop cycles(-1)
}

// -----

pl.kernel @long_prefetch() {
  %c8 = arith.constant 8 : i64
  // expected-error @+1 {{has prefetch_len 8, but on a vector core it must be in [0, 7]}}
  pl.icache_preload %c8
}

// -----

pl.kernel @stamp_on_all_pipes() {
  // expected-error @+1 {{needs a single pipe, not ALL}}
  pl.mark_stamp pipe(all) id(0)
}

// -----

pl.kernel @large_stamp() {
  // expected-error @+1 {{has id 4096, but it must be in [0, 4095]}}
  pl.mark_stamp pipe(v) id(4096)
}

// -----

pl.kernel @hint_of_a_load(%x: !pl.tensor<8xf32>, %i: i64) {
  %tile = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
  // expected-error @+1 {{'pl.store' of a Vec tile cannot have l2_cache_mode NotAllocKeep}}
  pl.store %tile, %x[%i] l2_cache_mode(notallockeep)
}
