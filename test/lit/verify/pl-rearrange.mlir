// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @null_pad(%f32: !pl.tile<8x64xf32, vec>, %padded: !pl.tile<8x64xf32, vec, pad = zero>) {
  // expected-error @+1 {{has no value to pad with}}
  pl.fillpad %f32, %padded
  func.return
}

// -----

func.func @largest_nibble(%padded: !pl.tile<8x64xi4, vec, pad = max>, %src: !pl.tile<8x64xi4, vec>) {
  // expected-error @+1 {{cannot pad 4-bit elements with max; use zero}}
  pl.fillpad %padded, %src
  func.return
}

// -----

func.func @nibble_column(%padded: !pl.tile<64x1xi4, vec, pad = zero>, %src: !pl.tile<64x1xi4, vec>) {
  // expected-error @+1 {{on a column of 4-bit elements is not supported}}
  pl.fillpad %padded, %src
  func.return
}

// -----

func.func @other_width(%padded: !pl.tile<8x64xf32, vec, pad = zero>, %f16: !pl.tile<8x64xf16, vec>) {
  // expected-error @+1 {{needs elements of one width, but got f32 and f16}}
  pl.fillpad %padded, %f16
  func.return
}

// -----

func.func @shrinking(%narrow: !pl.tile<8x32xf32, vec, pad = min>, %f32: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{cannot shrink a tile, but 'out' is [8, 32] and 'src' is [8, 64]}}
  pl.fillpad %narrow, %f32 mode(expand)
  func.return
}

// -----

func.func @growing_without_expand(%padded: !pl.tile<8x64xf32, vec, pad = zero>, %narrow: !pl.tile<8x32xf32, vec, pad = min>) {
  // expected-error @+1 {{in mode NORMAL needs equal shapes}}
  pl.fillpad %padded, %narrow
  func.return
}

// -----

func.func @normal_in_place(%padded: !pl.tile<8x64xf32, vec, pad = zero>) {
  // expected-error @+1 {{in mode NORMAL got tiles at one address; use INPLACE}}
  pl.fillpad %padded, %padded
  func.return
}

// -----

pl.kernel @in_place_elsewhere() {
  %a = pl.make_tile addr(0) : !pl.tile<1x40xf32, vec, pad = max>
  %b = pl.make_tile addr(256) : !pl.tile<1x40xf32, vec>
  pl.section vector {
    // expected-error @+1 {{in mode INPLACE got tiles at different addresses}}
    pl.fillpad %a, %b mode(inplace)
  }
}

// -----

func.func @transpose_in_place(%f32: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{cannot work in place}}
  pl.transpose %f32, %f32
  func.return
}

// -----

func.func @transpose_of_i64(%f32: !pl.tile<8x64xf32, vec>, %i64: !pl.tile<8x64xi64, vec>) {
  // expected-error @+1 {{does not take i64 for 'src'}}
  pl.transpose %f32, %i64
  func.return
}
