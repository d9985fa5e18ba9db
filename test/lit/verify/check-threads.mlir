// RUN: pypto-opt %s --split-input-file --verify-diagnostics

simt.func @narrow_values(%k: i32) max_threads(32) {
  // expected-error @+1 {{'check.thread_portable' needs i64 for its values, but got i32}}
  check.thread_portable %k, %k ambiguity(integer_division)
}

// -----

simt.func @narrow_indices(%tile: !pl.tile<8x8xf32, vec>, %k: i32) max_threads(32) {
  // expected-error @+1 {{'check.load_origin' needs i64 for its indices, but got i32}}
  %origin = check.load_origin %tile, %k, %k : i8
}

// -----

simt.func @wide_stored_origin(%tile: !pl.tile<8x8xf32, vec>, %i: i64) max_threads(32) {
  // expected-error @+1 {{'check.store_origin' needs i8 for its origins, but got i64}}
  check.store_origin %i, %tile, %i, %i
}

// -----

simt.func @wide_operand_origin(%tile: !pl.tile<8x8xf32, vec>, %i: i64) max_threads(32) {
  // expected-error @+1 {{'check.update_origin' needs i8 for its origins, but got i64}}
  check.update_origin %i, %tile, %i, %i label("simt.atomic_add")
}

// -----

simt.func @wide_used_origin(%i: i64) max_threads(32) {
  // expected-error @+1 {{'check.use_origin' needs i8 for its origins, but got i64}}
  check.use_origin %i sink(index)
}

// -----

simt.func @no_shuffle(%k: i32) max_threads(32) {
  // expected-error @+1 {{'check.shuffle_origin' needs the result of a shuffle}}
  %origin = check.shuffle_origin %k : i8
}

// -----

pl.kernel @outside_threads(%origin: i8) {
  // expected-error @+1 {{'check.use_origin' can only be used inside a SIMT function}}
  check.use_origin %origin sink(branch)
}

// -----

simt.func @integer_assertion(%k: i32) max_threads(32) {
  // expected-error @+1 {{'check.thread_assert' needs i1 for its condition, but got i32}}
  check.thread_assert %k
}
