// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @nz_source(%f: !pl.tile<8x64xf32, vec>, %nz: !pl.tile<16x16xf32, vec, layout = nz>) {
  // expected-error @+1 {{on a tile of layout NZ is not supported}}
  pl.exp %f, %nz
  func.return
}

// -----

func.func @mat_tmp(%n: !pl.tile<1x64xi32, vec>, %mat: !pl.tile<16x16xf32, mat>) {
  // expected-error @+1 {{needs a Vec tile for 'tmp', but got a Mat tile}}
  pl.xor %n, %n, %n, %mat
  func.return
}

// -----

func.func @fill_from_tile(%f: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{needs f32 for its scalar}}
  pl.expands %f, %f
  func.return
}

// -----

func.func @index_of_many_rows(%i: !pl.tile<8x64xi32, vec>, %k: i32) {
  // expected-error @+1 {{needs a tile of one row, but got 8 rows}}
  pl.fill_index %i, %k
  func.return
}

// -----

func.func @no_such_cast(%q: !pl.tile<8x64xi8, vec>, %f: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{cannot convert f32 to i8; the targets of f32 are f32, f16}}
  pl.cast %q, %f
  func.return
}

// -----

func.func @fp4_columns(%dn: !pl.tile<64x64xf4E2M1FN, vec, layout = dn>, %b: !pl.tile<8x64xbf16, vec>) {
  // expected-error @+1 {{on a DN tile of f4E2M1FN is not supported; use ND}}
  pl.cast %dn, %b
  func.return
}

// -----

func.func @asym_without_offset(%m: !pl.tile<8x64xui8, vec>, %f: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{needs an offset in mode ASYM}}
  pl.quant %m, %f, %f mode(asym)
  func.return
}

// -----

func.func @sym_to_unsigned(%m: !pl.tile<8x64xui8, vec>, %f: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{needs i8 for 'out', but got ui8}}
  pl.quant %m, %f, %f
  func.return
}

// -----

func.func @narrowing_axpy(%h: !pl.tile<8x64xf16, vec>, %f: !pl.tile<8x64xf32, vec>, %x: f32) {
  // expected-error @+1 {{needs f32 for 'out', but got f16}}
  pl.axpy %h, %f, %x
  func.return
}

// -----

func.func @signed_mask(%f: !pl.tile<8x64xf32, vec>, %q: !pl.tile<8x64xi8, vec>) {
  // expected-error @+1 {{needs ui8 for 'mask', but got i8}}
  pl.select %f, %q, %f, %f, %f
  func.return
}

// -----

func.func @small_mask(%low: !pl.tile<1x32xui8, vec>, %f: !pl.tile<8x64xf32, vec>, %x: f32) {
  // expected-error @+1 {{needs a mask of at least [8, 8] bytes for [8, 64] elements, but got [1, 32]}}
  pl.lt %low, %f, %x
  func.return
}

// -----

func.func @third_axis(%f: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{has dim 2; use 0 for a value per row or 1 for one per column}}
  pl.expand_sub %f, %f, %f dim(2)
  func.return
}
