// RUN: pypto-opt %s --vf-legalize-histograms --vf-fuse-histograms | filecheck %s

// CHECK-LABEL: @both_halves_share_a_tally(
// CHECK-NEXT: [[TALLY:%\w+]] = vf.tally
// CHECK-NEXT: vf.tally_count [[TALLY]]
// CHECK-NEXT: vf.tally_read [[TALLY]], %u16 bin_type(bin0)
// CHECK-NEXT: vf.tally_read [[TALLY]], %u16 bin_type(bin1)
pl.vector_function @both_halves_share_a_tally(%u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  %low = vf.histograms %u16, %u8, %b8 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  %high = vf.histograms %u16, %u8, %b8 bin_type(bin1) hist_type(frequency) : !vf.reg<ui16>
}

// CHECK-LABEL: @other_mask_counts_again(
// CHECK: vf.tally_count %{{\w+}}, %u8, %b8
// CHECK: vf.tally_count %{{\w+}}, %u8
pl.vector_function @other_mask_counts_again(%u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  %low = vf.histograms %u16, %u8, %b8 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  %high = vf.histograms %u16, %u8 bin_type(bin1) hist_type(frequency) : !vf.reg<ui16>
}

// docs:begin
// CHECK-LABEL: @read_leaves_the_loop(
// CHECK: [[TALLY:%\w+]] = vf.tally :
// CHECK-NEXT: scf.for
// CHECK-NEXT: vf.tally_count [[TALLY]], %u8
// CHECK-NEXT: scf.yield %acc
// CHECK-NEXT: }
// CHECK-NEXT: [[TOTAL:%\w+]] = vf.tally_read [[TALLY]], %r
// CHECK-NEXT: vf.store_align %ptr, %n, [[TOTAL]]
pl.vector_function @read_leaves_the_loop(%n: i64, %u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>, %ptr: !vf.ptr<f32>) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %u16) -> (!vf.reg<ui16>) : i64 {
    %next = vf.histograms %acc, %u8 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
    scf.yield %next : !vf.reg<ui16>
  }
  vf.store_align %ptr, %n, %r
}
// docs:end

// CHECK-LABEL: @bins_seen_in_the_loop_stay(
// CHECK: scf.for
// CHECK-NEXT: vf.tally :
// CHECK-NEXT: vf.tally_count
// CHECK-NEXT: vf.tally_read
pl.vector_function @bins_seen_in_the_loop_stay(%n: i64, %u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>, %ptr: !vf.ptr<f32>) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %u16) -> (!vf.reg<ui16>) : i64 {
    %next = vf.histograms %acc, %u8 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
    vf.store_align %ptr, %n, %next
    scf.yield %next : !vf.reg<ui16>
  }
}

// CHECK-LABEL: @bins_restarted_each_trip_stay(
// CHECK: scf.for
// CHECK-NEXT: vf.tally :
// CHECK-NEXT: vf.tally_count
// CHECK-NEXT: vf.tally_read
pl.vector_function @bins_restarted_each_trip_stay(%n: i64, %u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %u16) -> (!vf.reg<ui16>) : i64 {
    %next = vf.histograms %u16, %u8 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
    scf.yield %next : !vf.reg<ui16>
  }
}
