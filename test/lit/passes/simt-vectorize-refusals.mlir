// RUN: pypto-opt %s --simt-vectorize --split-input-file --verify-diagnostics

simt.func @cell() max_threads(32) {
  // expected-error @+1 {{is no SSA value; run pl-promote-cells first}}
  %c = pl.cell : !pl.cell<i64>
}

// -----

simt.func @scope() max_threads(32) {
  // expected-error @+1 {{run pl-structure-control first}}
  pl.scope "return" {
  }
}

// -----

simt.func @divergent(%n: i64) max_threads(32) {
  %i = simt.ramp %n stride(1) : i64
  %b = arith.cmpi eq, %i, %n : i64
  // expected-error @+1 {{divides a warp; run simt-predicate first}}
  scf.if %b {
  }
}

// -----

simt.func @chosen_tensor(%x: !pl.tensor<8xi32>, %n: i64) max_threads(32) {
  %i = simt.ramp %n stride(1) : i64
  %b = arith.cmpi eq, %i, %n : i64
  // expected-error @+1 {{chooses a tile or a tensor; run simt-resolve-containers first}}
  %y = arith.select %b, %x, %x : !pl.tensor<8xi32>
}

// -----

simt.func @register(%n: i64) max_threads(32) {
  %i = simt.ramp %n stride(1) : i64
  %b = arith.cmpi eq, %i, %n : i64
  %x = pl.zero : !vf.reg<f32>
  // expected-error @+1 {{a thread cannot hold a value of !vf.reg<f32>}}
  %y = arith.select %b, %x, %x : !vf.reg<f32>
}

// -----

simt.func @varying_base(%n: i64) max_threads(32) {
  %i = simt.ramp %n stride(1) : i64
  // expected-error @+1 {{needs a mask, a base or a count that is the same for the whole warp}}
  %j = simt.ramp %i stride(1) : i64
}
