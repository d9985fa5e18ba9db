// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @event_out_of_range() {
  %c = arith.constant 16 : i64
  // expected-error @+1 {{has event_id 16, but it must be in [0, 15]}}
  pl.set_cross_core %c pipe(v)
}

// -----

pl.kernel @unicast_event_out_of_range() {
  %c = arith.constant 32 : i64
  // expected-error @+1 {{must be in [0, 31]}}
  pl.set_cross_core %c pipe(fix) sync_mode(unicast_block)
}

// -----

pl.kernel @event_on_all_pipes(%e: i64) {
  // expected-error @+1 {{needs a single pipe, not ALL}}
  pl.wait_cross_core %e pipe(all)
}

// -----

pl.kernel @subblock_event_on_the_cube_core(%e: i64) {
  pl.section cube {
  // expected-error @+1 {{joins two vector cores}}
  pl.set_cross_core %e pipe(fix) sync_mode(inter_subblock)
  }
}

// -----

pl.kernel @mix_barrier_in_a_vector_kernel() {
  // expected-error @+1 {{would hang the device in a kernel that is not mixed}}
  pl.sync_all core_type(mix)
}

// -----

pl.kernel @negative_arrivals() {
  %c = arith.constant -1 : i64
  // expected-error @+1 {{a number of cores that is not negative}}
  pl.sync_all arrivals(%c) core_type(aiv_only)
}

// -----

pl.kernel @dcci_of_a_mat_tile(%t: i64) {
  %m = pl.make_tile addr(0) : !pl.tile<16x16xf16, mat>
  // expected-error @+1 {{takes a tensor or a Vec tile, not a Mat tile}}
  pl.dcci %m[%t]
}

// -----

pl.kernel @dcci_with_too_many_offsets(%x: !pl.tensor<4xi32>, %i: i64) {
  // expected-error @+1 {{has 2 offsets}}
  pl.dcci %x[%i, %i]
}
