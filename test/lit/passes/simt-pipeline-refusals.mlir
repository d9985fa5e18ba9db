// RUN: pypto-opt %s -p host-pipeline --split-input-file --verify-diagnostics

simt.func @narrow_counter(%n: i32) max_threads(32) {
  // expected-error @+1 {{a thread's 'scf.for' counts in i64, not i32}}
  scf.for %i = %n to %n step %n : i32 {
  }
}

// -----

simt.func @no_parameter(%i: i64) max_threads(32) {
  %x = pl.zero : !pl.tensor<8xi32>
  // expected-error @+1 {{'simt.load' needs one of the function's parameters}}
  %v = simt.load %x[%i] : i32
}
