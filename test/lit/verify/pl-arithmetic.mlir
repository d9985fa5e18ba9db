// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @add_of_booleans(%bools: !pl.tile<1x32xi1, vec>) {
  // expected-error @+1 {{'pl.add' does not take i1}}
  pl.add %bools, %bools, %bools
  func.return
}

// -----

func.func @scalar_of_other_type(%tile: !pl.tile<2x64xf32, vec>, %n: i64) {
  // expected-error @+1 {{needs f32 for its scalar, but got i64}}
  pl.add %tile, %tile, %n
  func.return
}

// -----

func.func @mixed_dtypes(%tile: !pl.tile<2x64xf32, vec>, %halves: !pl.tile<2x64xf16, vec>) {
  // expected-error @+1 {{needs tiles of one dtype, but got f32 and f16}}
  pl.add %tile, %tile, %halves
  func.return
}

// -----

func.func @mat_source(%tile: !pl.tile<2x64xf32, vec>, %mat: !pl.tile<16x16xf32, mat>) {
  // expected-error @+1 {{on a Mat tile is not supported}}
  pl.add %tile, %mat, %tile
  func.return
}

// -----

func.func @convert_of_register(%f32: !vf.reg<f32>) {
  // expected-error @+1 {{works on scalars, not !vf.reg<f32>}}
  %r = pl.convert %f32 : f32
  func.return
}

// -----

func.func @convert_to_f64(%n: i64) {
  // expected-error @+1 {{works on scalars, not f64}}
  %r = pl.convert %n : f64
  func.return
}

// -----

func.func @shift_of_float(%real: f32) {
  // expected-error @+1 {{'pl.lshift' does not take f32}}
  %r = pl.lshift %real, %real : f32
  func.return
}

// -----

func.func @narrow_dividend(%word: i32, %n: i64) {
  // expected-error @+1 {{needs i64 for its left operand, but got i32}}
  %r = pl.floordiv %word, %n : i64
  func.return
}

// -----

func.func @narrow_divisor(%n: i64, %word: i32) {
  // expected-error @+1 {{needs i64 for its right operand, but got i32}}
  %r = pl.mod %n, %word : i64
  func.return
}
