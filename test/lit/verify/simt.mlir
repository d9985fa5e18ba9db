// RUN: pypto-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{has max_threads 2049, which must be in [1, 2048]}}
simt.func @too_many_threads() max_threads(2049) {
}

// -----

// expected-error @+1 {{takes scalars, tensors and Vec tiles, not !pl.ptr<f32>}}
simt.func @pointer(%p: !pl.ptr<f32>) max_threads(32) {
}

// -----

// expected-error @+1 {{takes elements of 8 bits or more}}
simt.func @nibbles(%x: !pl.tensor<8xi4>) max_threads(32) {
}

// -----

// expected-error @+1 {{takes tiles in Vec memory}}
simt.func @mat_tile(%t: !pl.tile<16x16xf16, mat>) max_threads(32) {
}

// -----

// expected-error @+1 {{takes tensors of one or more constant extents}}
simt.func @dynamic_extent(%x: !pl.tensor<?xf32>) max_threads(32) {
}

// -----

// expected-error @+1 {{takes the layout ND, not the DN}}
simt.func @column_major(%t: !pl.tile<8x8xf32, vec, layout = dn>) max_threads(32) {
}

// -----

simt.func @op_of_a_kernel() max_threads(32) {
  // expected-error @+1 {{'pl.get_block_idx' is not supported in a SIMT function}}
  %i = pl.get_block_idx : i64
}

// -----

simt.func @nested_launch(%n: i64) max_threads(32) {
  // expected-error @+1 {{'simt.launch' is not supported inside a SIMT function}}
  simt.launch @nested_launch(%n) threads(%n, %n, %n)
}

// -----

pl.kernel @thread_op_in_a_kernel(%n: i64) {
  // expected-error @+1 {{'simt.lane_id' can only be used inside a SIMT function}}
  %lane = simt.lane_id : i32
}

// -----

pl.kernel @unknown_callee(%n: i64) {
  // expected-error @+1 {{names @unknown_callee, which is not a SIMT function}}
  simt.launch @unknown_callee() threads(%n, %n, %n)
}

// -----

simt.func @f() max_threads(32) {
}
pl.kernel @wrong_arguments(%n: i64) {
  // expected-error @+1 {{passes (i64), but @f takes ()}}
  simt.launch @f(%n) threads(%n, %n, %n)
}

// -----

simt.func @f() max_threads(32) {
}
pl.kernel @two_sizes(%n: i64) {
  // expected-error @+1 {{takes three sizes for its threads, not 2}}
  simt.launch @f() threads(%n, %n)
}

// -----

simt.func @f() max_threads(32) {
}
pl.kernel @empty_block(%n: i64) {
  %c = arith.constant 0 : i64
  // expected-error @+1 {{has the size 0 for its threads; each is at least 1}}
  simt.launch @f() threads(%c, %n, %n)
}

// -----

simt.func @f() max_threads(32) {
}
pl.kernel @large_block(%n: i64) {
  %c = arith.constant 4 : i64
  // expected-error @+1 {{starts 64 threads, which exceeds max_threads, 32}}
  simt.launch @f() threads(%c, %c, %c)
}

// -----

simt.func @f() max_threads(32) {
}
pl.kernel @large_grid(%n: i64) {
  %c = arith.constant 256 : i64
  // expected-error @+1 {{starts 65536 blocks, which exceeds the limit of a grid, 65535}}
  simt.launch @f() threads(%n, %n, %n) grid(%c, %c, %n)
}

// -----

simt.func @f() max_threads(32) {
  simt.barrier scope(grid)
}
pl.kernel @grid_barrier_without_a_grid(%n: i64) {
  // expected-error @+1 {{has no grid, but @f waits for one}}
  simt.launch @f() threads(%n, %n, %n)
}

// -----

simt.func @wide_position() max_threads(32) {
  // expected-error @+1 {{needs i32 for its result, but got i64}}
  %x = simt.thread_idx axis(x) : i64
}

// -----

simt.func @ramp_of_booleans(%b: i1) max_threads(32) {
  // expected-error @+1 {{'simt.ramp' does not take i1}}
  %r = simt.ramp %b stride(1) : i1
}

// -----

simt.func @storage_type(%x: !pl.tensor<8xf8E5M2>, %i: i64) max_threads(32) {
  // expected-error @+1 {{'simt.load' does not take f8E5M2}}
  %v = simt.load %x[%i] : i8
}

// -----

simt.func @wrong_element(%x: !pl.tensor<8xi32>, %i: i64) max_threads(32) {
  // expected-error @+1 {{needs i32 for its element, but got i64}}
  simt.store %x[%i], %i
}

// -----

simt.func @flat_index(%t: !pl.tile<1x8xi32, vec>, %i: i64) max_threads(32) {
  // expected-error @+1 {{has 1 indices for rank 2; give one per axis}}
  %v = simt.load %t[%i] : i32
}

// -----

simt.func @narrow_index(%x: !pl.tensor<8xi32>, %i: i32) max_threads(32) {
  // expected-error @+1 {{needs i64 for its indices, but got i32}}
  %v = simt.load %x[%i] : i32
}

// -----

simt.func @past_the_end(%x: !pl.tensor<8xi32>) max_threads(32) {
  %c = arith.constant 8 : i64
  // expected-error @+1 {{has the index 8 on axis 0, which is out of range [0, 8)}}
  %v = simt.load %x[%c] : i32
}

// -----

simt.func @wide_atomic_in_a_tile(%t: !pl.tile<1x8xi64, vec>, %i: i64) max_threads(32) {
  // expected-error @+1 {{cannot add i64 (pl.DT_INT64) in a tile}}
  %v = simt.atomic %t[%i, %i], %i kind(add) : i64
}

// -----

simt.func @swap_without_compare(%x: !pl.tensor<8xi32>, %i: i64, %v: i32) max_threads(32) {
  // expected-error @+1 {{takes 'compare' with the kind cas, and with no other}}
  %old = simt.atomic %x[%i], %v kind(cas) : i32
}

// -----

simt.func @half_result(%x: !pl.tensor<8xf16>, %i: i64, %v: f16) max_threads(32) {
  // expected-error @+1 {{on f16 gives no value to use}}
  %old = simt.atomic %x[%i], %v kind(add) : f16
  simt.store %x[%i], %old
}

// -----

simt.func @resume_at_the_start() max_threads(32) {
  // expected-error @+1 {{resumes at 0, which is no positive i32}}
  simt.barrier scope(block) resume_at(0)
}

// -----

simt.func @poll_of_a_number(%n: i32) max_threads(32) {
  // expected-error @+1 {{needs i1 for its operand, but got i32}}
  simt.poll %n
}

// -----

simt.func @negative_delay() max_threads(32) {
  // expected-error @+1 {{takes 0 to 2147483647 cycles, not -1}}
  simt.nop cycles(-1)
}

// -----

simt.func @spilled_tensor(%x: !pl.tensor<8xi32>) max_threads(32) {
  // expected-error @+1 {{'simt.spill' works on scalars}}
  simt.spill %x slot(0)
}

// -----

simt.func @vote_of_a_number(%n: i32) max_threads(32) {
  // expected-error @+1 {{needs i1 for its predicate, but got i32}}
  %v = simt.ballot %n : i32
}

// -----

simt.func @wide_reduction(%n: i64) max_threads(32) {
  // expected-error @+1 {{'simt.reduce' does not take i64}}
  %v = simt.reduce %n kind(add) : i64
}

// -----

simt.func @odd_width(%n: i32) max_threads(32) {
  %c = arith.constant 3 : i32
  // expected-error @+1 {{has the width 3; use 1, 2, 4, 8, 16 or 32}}
  %v = simt.shuffle %n, %n, %c kind(up) : i32
}

// -----

simt.func @mask_leaves_the_segment(%n: i32) max_threads(32) {
  %c = arith.constant 8 : i32
  // expected-error @+1 {{has the control 8, which must be in [0, 7]}}
  %v = simt.shuffle %n, %c, %c kind(xor) : i32
}

// -----

simt.func @large_segment(%n: i32) max_threads(32) {
  %c = arith.constant 64 : i64
  // expected-error @+1 {{has the size 64; use 1, 2, 4, 8, 16 or 32}}
  %g = simt.segment %c, %n : i32
}

// -----

simt.func @wide_group(%n: i64) max_threads(32) {
  // expected-error @+1 {{needs i32 for its members, but got i64}}
  simt.group_sync %n
}

// -----

simt.func @mixed_shapes(%n: i32) max_threads(32) {
  // expected-error @+1 {{'pl.convert' works on scalars, not vector<32xi64>}}
  %v = pl.convert %n : vector<32xi64>
}
