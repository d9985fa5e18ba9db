// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.vector_function @bounds_missing(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  // expected-error @+1 {{has 2 bounds; give three for each tile}}
  %log = check.open_log [%t][%n, %n] sites(1) : !check.log
}

// -----

pl.vector_function @too_many_sites(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  // expected-error @+1 {{has 1000000 sites; give 0 to 131072}}
  %log = check.open_log [%t][%n, %n, %n] sites(1000000) : !check.log
}

// -----

pl.vector_function @two_logs(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  // expected-error @+1 {{stands once in a vector function}}
  %log = check.open_log [%t][%n, %n, %n] sites(1) : !check.log
  %other = check.open_log [%t][%n, %n, %n] sites(1) : !check.log
}

// -----

pl.vector_function @log_escapes(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  // expected-error @+1 {{cannot be used by 'arith.select'}}
  %log = check.open_log [%t][%n, %n, %n] sites(1) : !check.log
  %true = arith.constant true
  %either = arith.select %true, %log, %log : !check.log
}

// -----

pl.vector_function @lanes_too_wide(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  %log = check.open_log [%t][%n, %n, %n] sites(1) : !check.log
  // expected-error @+1 {{has 64 lanes of 16 bytes, which no register has}}
  check.run_access %log, %t, %n site(0) label("vf.store_align") lanes(64) unit(16) tiles([0])
}

// -----

pl.vector_function @unknown_site(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  %log = check.open_log [%t][%n, %n, %n] sites(1) : !check.log
  // expected-error @+1 {{names a site outside its log's 1}}
  check.run_access %log, %t, %n site(0) label("vf.store_align") lanes(64) unit(4) tiles([0]) follows([1])
}

// -----

pl.vector_function @unknown_tile(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  %log = check.open_log [%t][%n, %n, %n] sites(1) : !check.log
  // expected-error @+1 {{needs some of its log's 1 tiles}}
  check.run_access %log, %t, %n site(0) label("vf.store_align") lanes(64) unit(4) tiles([1])
}

// -----

pl.vector_function @part_of_a_register(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  %log = check.open_log [%t][%n, %n, %n] sites(1) : !check.log
  %stride = arith.constant 1 : i16
  // expected-error @+1 {{needs 32, 64, 128 or 256 lanes, not 3}}
  check.block_access %log, %t, %n, %stride site(0) label("vf.store_align") lanes(3) unit(4) tiles([0])
}

// -----

pl.vector_function @float_index(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  %log = check.open_log [%t][%n, %n, %n] sites(1) : !check.log
  %x = pl.zero : !vf.reg<f32>
  // expected-error @+1 {{needs an integer index for each of 64 lanes}}
  check.indexed_access %log, %t, %x site(0) label("vf.store_align") lanes(64) unit(4) tiles([0])
}

// -----

pl.vector_function @float_count(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  %f = arith.constant 1.0 : f32
  // expected-error @+1 {{needs an integer count, but got f32}}
  check.mask_count %f
}

// -----

func.func @foreign_log(%log: !check.log) {
  // expected-error @+1 {{needs a log that comes straight from 'check.open_log'}}
  check.mem_bar %log mode(vv_all)
  func.return
}

// -----

func.func @float_counts(%t: !pl.tile<1x64xf32, vec>) {
  // expected-error @+1 {{needs a tile of integers, but got f32}}
  check.tile_shift_counts %t, %t label("pl.shl")
  func.return
}

// -----

func.func @float_count(%t: !pl.tile<1x64xi32, vec>, %count: f32) {
  // expected-error @+1 {{needs an integer count, but got f32}}
  check.tile_shift_counts %count, %t label("pl.shl")
  func.return
}
