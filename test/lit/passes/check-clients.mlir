// RUN: pypto-opt %s --split-input-file --verify-diagnostics -p pl-split-sections,convert-to-vector-llvm

pl.kernel @unknown_client() {
  // expected-error @+1 {{no instrumentation is called 'check.race'; did you mean 'check.races'?}}
  pl.barrier pipe(all) {pypto.clients = ["check.race"]}
}

// -----

pl.kernel @not_a_list() {
  // expected-error @+1 {{'pypto.clients' must be a list of strings}}
  pl.barrier pipe(all) {pypto.clients = "check.races"}
}

// -----

// expected-error @+1 {{'pl.vector_function' has no events here}}
pl.vector_function @on_a_function() attributes {pypto.clients = ["check.races"]} {
}

// -----

pl.kernel @without_shadows() {
  %tile = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
  // expected-error @+1 {{this 'pl.neg' has no 'check.follow'; run check-undefined}}
  pl.neg %tile, %tile {pypto.clients = ["check.undefined"]}
}

// -----

simt.func @uses(%origin: i8) max_threads(32) vectorized {
  // expected-error @+1 {{this 'check.use_origin' is not legal for lowering; run check-undefined-in-threads first}}
  check.use_origin %origin sink(index)
}
pl.kernel @origins_without_their_client(%origin: i8, %n: i64) {
  simt.launch @uses(%origin) threads(%n, %n, %n)
}
