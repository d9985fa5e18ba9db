// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @few_bins(%ui32: !pl.tile<8x64xui32, vec>, %ui16: !pl.tile<8x64xui16, vec>, %bytes: !pl.tile<32x1xui8, vec>) {
  // expected-error @+1 {{needs at least 256 columns in 'dst', but got 64}}
  pl.histogram %ui32, %ui16, %bytes
  func.return
}

// -----

func.func @filter_in_rows(%bins: !pl.tile<8x256xui32, vec>, %ui16: !pl.tile<8x64xui16, vec>, %ui8: !pl.tile<8x64xui8, vec>) {
  // expected-error @+1 {{of the low bytes of ui16 needs an 'idx' of shape [R, 1], but got [8, 64]}}
  pl.histogram %bins, %ui16, %ui8
  func.return
}

// -----

func.func @filter_in_a_column(%bins: !pl.tile<8x256xui32, vec>, %ui32: !pl.tile<8x64xui32, vec>, %bytes: !pl.tile<32x1xui8, vec>) {
  // expected-error @+1 {{of the low bytes of ui32 needs an 'idx' of shape [3, C], but got [32, 1]}}
  pl.histogram %bins, %ui32, %bytes
  func.return
}
