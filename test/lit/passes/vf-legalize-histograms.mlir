// RUN: pypto-opt %s --vf-legalize-histograms | filecheck %s

// docs:begin
// CHECK-LABEL: @three_steps(
// CHECK-NEXT: [[TALLY:%\w+]] = vf.tally
// CHECK-NEXT: vf.tally_count [[TALLY]], %u8, %b8
// CHECK-NEXT: vf.tally_read [[TALLY]], %u16 bin_type(bin1) hist_type(frequency) : !vf.reg<ui16>
pl.vector_function @three_steps(%u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  %r = vf.histograms %u16, %u8, %b8 bin_type(bin1) hist_type(frequency) : !vf.reg<ui16>
}
// docs:end
