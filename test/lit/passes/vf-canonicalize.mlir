// RUN: pypto-opt %s --vf-canonicalize | filecheck %s

// docs:begin
// CHECK-LABEL: @true_mask_is_dropped(
// CHECK-NEXT: [[R:%\w+]] = vf.add %u8, %u8 : !vf.reg<ui8>
// CHECK-NEXT: vf.store_align %ptr, %n, [[R]]{{$}}
pl.vector_function @true_mask_is_dropped(%u8: !vf.reg<ui8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %all = vf.create_mask pattern(all) : !vf.mask<b8>
  %r = vf.add %u8, %u8, %all merge(%u8) : !vf.reg<ui8>
  vf.store_align %ptr, %n, %r, %all
}
// docs:end

// CHECK-LABEL: @false_mask_gives_zero(
// CHECK-NEXT: [[R:%\w+]] = pl.zero : !vf.reg<ui8>
// CHECK-NEXT: vf.store_align %ptr, %n, [[R]]
pl.vector_function @false_mask_gives_zero(%u8: !vf.reg<ui8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %none = vf.create_mask pattern(allf) : !vf.mask<b8>
  %r = vf.not %u8, %none : !vf.reg<ui8>
  vf.store_align %ptr, %n, %r
}

// CHECK-LABEL: @false_mask_keeps_merged_lanes(
// CHECK-NEXT: vf.store_align %ptr, %n, %u8
pl.vector_function @false_mask_keeps_merged_lanes(%u8: !vf.reg<ui8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %none = vf.create_mask pattern(allf) : !vf.mask<b8>
  %r = vf.add %u8, %u8, %none merge(%u8) : !vf.reg<ui8>
  vf.store_align %ptr, %n, %r
}

// Only every fourth bit is set.
// CHECK-LABEL: @coarse_true_mask_stays(
// CHECK: vf.store_align %ptr, %n, %u8, %fine
pl.vector_function @coarse_true_mask_stays(%ptr: !vf.ptr<f32>, %n: i64, %u8: !vf.reg<ui8>) {
  %all = vf.create_mask pattern(all) : !vf.mask<b32>
  %fine = vf.mask_cast %all : !vf.mask<b8>
  vf.store_align %ptr, %n, %u8, %fine
}

// CHECK-LABEL: @negative_count_is_all_lanes(
// CHECK-NEXT: vf.store_align %ptr, %n, %u8{{$}}
pl.vector_function @negative_count_is_all_lanes(%ptr: !vf.ptr<f32>, %n: i64, %u8: !vf.reg<ui8>) {
  %count = arith.constant -1 : i32
  %tail = vf.update_mask %count : !vf.mask<b8>
  vf.store_align %ptr, %n, %u8, %tail
}

// CHECK-LABEL: @one_lane_short_stays(
// CHECK: vf.store_align %ptr, %n, %u8, %tail
pl.vector_function @one_lane_short_stays(%ptr: !vf.ptr<f32>, %n: i64, %u8: !vf.reg<ui8>) {
  %count = arith.constant 255 : i32
  %tail = vf.update_mask %count : !vf.mask<b8>
  vf.store_align %ptr, %n, %u8, %tail
}

// CHECK-LABEL: @xor_with_itself(
// CHECK-NEXT: [[R:%\w+]] = pl.zero : !vf.reg<ui8>
// CHECK-NEXT: vf.store_align %ptr, %n, [[R]]
pl.vector_function @xor_with_itself(%u8: !vf.reg<ui8>, %b8: !vf.mask<b8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %r = vf.xor %u8, %u8, %b8 : !vf.reg<ui8>
  vf.store_align %ptr, %n, %r
}

// CHECK-LABEL: @and_with_itself_still_zeroes(
// CHECK-NEXT: [[ZERO:%\w+]] = pl.zero
// CHECK-NEXT: vf.select %u8, [[ZERO]], %b8
pl.vector_function @and_with_itself_still_zeroes(%u8: !vf.reg<ui8>, %b8: !vf.mask<b8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %r = vf.and %u8, %u8, %b8 : !vf.reg<ui8>
  vf.store_align %ptr, %n, %r
}

// CHECK-LABEL: @double_not(
// CHECK-NEXT: vf.store_align %ptr, %n, %u8
pl.vector_function @double_not(%u8: !vf.reg<ui8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %once = vf.not %u8 : !vf.reg<ui8>
  %twice = vf.not %once : !vf.reg<ui8>
  vf.store_align %ptr, %n, %twice
}

// CHECK-LABEL: @double_not_under_inner_mask_stays(
// CHECK-NEXT: %once = vf.not %u8, %b8
// CHECK-NEXT: %twice = vf.not %once
pl.vector_function @double_not_under_inner_mask_stays(%u8: !vf.reg<ui8>, %b8: !vf.mask<b8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %once = vf.not %u8, %b8 : !vf.reg<ui8>
  %twice = vf.not %once : !vf.reg<ui8>
  vf.store_align %ptr, %n, %twice
}

// CHECK-LABEL: @shift_by_zero(
// CHECK-NOT: vf.shift_left
// CHECK: vf.shift_right %u8, %c1
pl.vector_function @shift_by_zero(%u8: !vf.reg<ui8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %same = vf.shift_left %u8, %c0 : !vf.reg<ui8>
  %halved = vf.shift_right %same, %c1 : !vf.reg<ui8>
  vf.store_align %ptr, %n, %halved
}

// CHECK-LABEL: @select_by_constant(
// CHECK-NEXT: vf.store_align %ptr, %n, %u8
pl.vector_function @select_by_constant(%u8: !vf.reg<ui8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %none = vf.create_mask pattern(allf) : !vf.mask<b8>
  %other = vf.not %u8 : !vf.reg<ui8>
  %r = vf.select %other, %u8, %none : !vf.reg<ui8>
  vf.store_align %ptr, %n, %r
}

// CHECK-LABEL: @histogram_of_nothing(
// CHECK-NEXT: vf.store_align %ptr, %n, %u16
pl.vector_function @histogram_of_nothing(%u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %none = vf.create_mask pattern(allf) : !vf.mask<b8>
  %r = vf.histograms %u16, %u8, %none bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  vf.store_align %ptr, %n, %r
}

// CHECK-LABEL: @casts_that_cancel(
// CHECK-NEXT: vf.store_align %ptr, %n, %u8, %b8
pl.vector_function @casts_that_cancel(%b8: !vf.mask<b8>, %u8: !vf.reg<ui8>, %ptr: !vf.ptr<f32>, %n: i64) {
  %coarse = vf.mask_cast %b8 : !vf.mask<b32>
  %fine = vf.mask_cast %coarse : !vf.mask<b8>
  %same = vf.bit_cast %u8 : !vf.reg<ui8>
  vf.store_align %ptr, %n, %same, %fine
}

// CHECK-LABEL: @or_with_empty_mask_stays(
// CHECK: vf.mask_or
pl.vector_function @or_with_empty_mask_stays(%b8: !vf.mask<b8>, %ptr: !vf.ptr<f32>, %n: i64, %u8: !vf.reg<ui8>) {
  %none = vf.create_mask pattern(allf) : !vf.mask<b8>
  %r = vf.mask_or %none, %b8, %b8 : !vf.mask<b8>
  vf.store_align %ptr, %n, %u8, %r
}

// CHECK-LABEL: @unused_ops_that_can_fault_stay(
// CHECK-NEXT: vf.load_align
// CHECK-NEXT: pl.floordiv
pl.vector_function @unused_ops_that_can_fault_stay(%ptr: !vf.ptr<f32>, %n: i64) {
  %loaded = vf.load_align %ptr, %n : !vf.reg<ui8>
  %dead = vf.not %loaded : !vf.reg<ui8>
  %quotient = pl.floordiv %n, %n : i64
}
