// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @third_dim(%f32: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{has dim 2; use 0 for a result per row}}
  pl.reduce_sum %f32, %f32, %f32 dim(2)
  func.return
}

// -----

func.func @tmp_in_mat(%f32: !pl.tile<8x64xf32, vec>, %mat: !pl.tile<16x16xf32, mat>) {
  // expected-error @+1 {{needs a Vec tile for 'tmp', but got a Mat tile}}
  pl.reduce_sum %f32, %f32, %mat dim(0)
  func.return
}

// -----

func.func @column_major_source(%f32: !pl.tile<8x64xf32, vec>, %dn: !pl.tile<8x8xf32, vec, layout = dn>) {
  // expected-error @+1 {{needs an ND tile for 'src', but got DN}}
  pl.reduce_sum %f32, %dn, %f32 dim(0)
  func.return
}

// -----

func.func @argmax_of_i64(%i32: !pl.tile<8x64xi32, vec>, %i64: !pl.tile<8x64xi64, vec>) {
  // expected-error @+1 {{'pl.argmax' does not take i64}}
  pl.argmax %i32, %i64, %i64 dim(1)
  func.return
}

// -----

func.func @rows_of_bf16(%bf16: !pl.tile<8x64xbf16, vec>) {
  // expected-error @+1 {{does not take bf16 with dim 0}}
  pl.reduce_max %bf16, %bf16, %bf16 dim(0)
  func.return
}

// -----

func.func @dim_taken_for_axis(%column: !pl.tile<8x1xf32, vec>, %f32: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{with dim 1 writes a row, but 'out' is the column [8, 1]}}
  pl.reduce_sum %column, %f32, %f32 dim(1)
  func.return
}

// -----

func.func @widening_sum(%f32: !pl.tile<8x64xf32, vec>, %f16: !pl.tile<8x64xf16, vec>) {
  // expected-error @+1 {{needs tiles of one dtype, but got f32 and f16}}
  pl.reduce_sum %f32, %f16, %f16 dim(0)
  func.return
}

// -----

func.func @short_row_indices(%ui16: !pl.tile<8x64xui16, vec>, %f32: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{with dim 0 cannot write indices as ui16; use one of i32, ui32}}
  pl.argmin %ui16, %f32, %f32 dim(0)
  func.return
}
