// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @counting_words(%u16: !vf.reg<ui16>) {
  // expected-error @+1 {{counts ui8 lanes (pl.DT_UINT8), not ui16; use vf.bit_cast}}
  %r = vf.histograms %u16, %u16 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  func.return
}

// -----

func.func @wide_bins(%u32: !vf.reg<ui32>, %u8: !vf.reg<ui8>) {
  // expected-error @+1 {{adds to a ui16 register (pl.DT_UINT16), not ui32}}
  %r = vf.histograms %u32, %u8 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  func.return
}

// -----

func.func @mask_for_the_bins(%u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>, %b16: !vf.mask<b16>) {
  // expected-error @+1 {{needs a b8 mask, but got b16}}
  %r = vf.histograms %u16, %u8, %b16 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  func.return
}

// -----

func.func @tally_escapes(%flag: i1) {
  // expected-error @+1 {{'vf.tally' cannot be used by 'arith.select'}}
  %t = vf.tally : !vf.tally
  %r = arith.select %flag, %t, %t : !vf.tally
  func.return
}

// -----

func.func @count_into_parameter(%counters: !vf.tally, %u8: !vf.reg<ui8>) {
  // expected-error @+1 {{needs counters that come straight from 'vf.tally'}}
  vf.tally_count %counters, %u8
  func.return
}

// -----

func.func @read_from_parameter(%counters: !vf.tally, %u16: !vf.reg<ui16>) {
  // expected-error @+1 {{needs counters that come straight from 'vf.tally'}}
  %r = vf.tally_read %counters, %u16 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  func.return
}
