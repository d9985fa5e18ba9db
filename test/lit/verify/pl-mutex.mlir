// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @no_tiles() {
  // expected-error @+1 {{has no tiles; list at least one}}
  pl.lock_tiles [] pipe(v)
}

// -----

pl.kernel @all_pipes() {
  %t = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
  // expected-error @+1 {{needs a single pipe, not ALL}}
  pl.unlock_tiles [%t] pipe(all)
}
