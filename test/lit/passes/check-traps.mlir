// RUN: pypto-opt %s --check-traps | pypto-opt | filecheck %s
// RUN: pypto-opt %s -p check-traps > %t && pypto-opt %s -p check-traps,check-traps | diff %t -

// docs:begin
// CHECK-LABEL: @shift(
// CHECK-NEXT: vf.shift_left
// CHECK-NEXT: check.shift_counts %counts label("vf.shift_left")
pl.vector_function @shift(%x: !vf.reg<i16>, %counts: !vf.reg<i16>) {
  %shifted = vf.shift_left %x, %counts : !vf.reg<i16>
}
// docs:end

// CHECK-LABEL: @registers(
pl.vector_function @registers(%n: i64, %byte: i8) {
  %bins = pl.zero : !vf.reg<ui16>
  %bytes = pl.zero : !vf.reg<ui8>
  %counts = pl.zero : !vf.reg<i16>
  // CHECK:      %more = vf.histograms
  // CHECK-NEXT: check.bins %bins, %more
  %more = vf.histograms %bins, %bytes bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>

  // CHECK-NEXT: %signed = pl.convert
  // CHECK-NEXT: check.mask_count %n
  %signed = pl.convert %n : i32
  %mask = vf.update_mask %signed : !vf.mask<b16>
  // CHECK:      check.shift_counts %counts, %mask label("vf.shift_left")
  %a = vf.shift_left %bins, %counts, %mask : !vf.reg<ui16>

  // These cannot be negative.
  // CHECK-NOT:  check.
  %c3 = arith.constant 3 : i64
  %b = vf.shift_right %bins, %c3, %mask : !vf.reg<ui16>
  %unsigned = pl.convert %byte unsigned : i32
  %other = vf.update_mask %unsigned : !vf.mask<b16>
}

// CHECK-LABEL: @tiles(
func.func @tiles(%x: !pl.tile<8x64xi32, vec>, %idx: !pl.tile<8x64xi32, vec>, %u: !pl.tile<8x64xui32, vec>, %n: i64) {
  // CHECK-NEXT: check.tile_shift_counts %idx, %x label("pl.shl")
  // CHECK-NEXT: pl.shl
  // CHECK-NEXT: pl.shr
  pl.shl %x, %x, %idx
  pl.shr %u, %u, %u
  // CHECK:      check.tile_shift_counts %count, %x label("pl.shr")
  // CHECK-NEXT: pl.shr
  // CHECK-NEXT: pl.shl
  %count = pl.convert %n : i32
  %three = arith.constant 3 : i32
  pl.shr %x, %x, %count
  pl.shl %x, %x, %three
  // CHECK-NEXT: check.tile_indices %idx, %x, %x, %x, %n label("pl.gather")
  pl.gather %x, %x, %idx, %x, %n
  func.return
}
