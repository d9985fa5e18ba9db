// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @short_indices_for_i64(%i64: !pl.tile<8x64xi64, vec>, %ui16: !pl.tile<8x64xui16, vec>, %n: i64) {
  // expected-error @+1 {{does not take ui16 for 'idx'; use one of i32, ui32}}
  pl.gather %i64, %i64, %ui16, %i64, %n
  func.return
}

// -----

func.func @wide_indices_for_f16(%f16: !pl.tile<8x64xf16, vec>, %i32: !pl.tile<8x64xi32, vec>) {
  // expected-error @+1 {{does not take i32 for 'idx'; use one of i16, ui16}}
  pl.scatter %f16, %f16, %i32
  func.return
}

// -----

func.func @signed_offsets(%f32: !pl.tile<8x64xf32, vec>, %i32: !pl.tile<8x64xi32, vec>) {
  // expected-error @+1 {{does not take i32 for 'offsets'; use one of ui32}}
  pl.gatherb %f32, %f32, %i32
  func.return
}

// -----

func.func @other_comparison(%i32: !pl.tile<8x64xi32, vec>, %f32: !pl.tile<8x64xf32, vec>, %ui32: !pl.tile<8x64xui32, vec>, %n: i64) {
  // expected-error @+1 {{has cmp_mode 1; use 0 (equal) or 4 (greater)}}
  pl.gather_compare %i32, %f32, %ui32, %i32, %f32, %n cmp_mode(1)
  func.return
}

// -----

func.func @other_pattern(%f32: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{has pattern_mode 0; use 1 to 7}}
  pl.gathermask %f32, %f32 pattern_mode(0)
  func.return
}

// -----

pl.kernel @packing_into_gaps() {
  %a = pl.make_tile addr(0) : !pl.tile<1x40xf32, vec, valid_shape = [1, 8]>
  pl.section vector {
    // expected-error @+1 {{got 8 valid columns in 'out'; all 40 must be valid}}
    pl.gathermask %a, %a pattern_mode(1)
  }
}
