// RUN: pypto-opt %s --check-quirks | pypto-opt | filecheck %s
// RUN: pypto-opt %s -p check-quirks > %t && pypto-opt %s -p check-quirks,check-quirks | diff %t -

!tile = !pl.tile<1x64xf32, vec>

// docs:begin
// CHECK-LABEL: @append(
// CHECK-NEXT: check.quirk kind(clear_spr)
// CHECK-NEXT: vf.clear_spr
// CHECK-NEXT: check.quirk kind(squeeze)
// CHECK-NEXT: vf.squeeze
// CHECK-NEXT: check.quirk kind(squeeze_store)
// CHECK-NEXT: vf.squeeze_store
pl.vector_function @append(%t: !tile, %x: !vf.reg<f32>, %chosen: !vf.mask<b32>) {
  vf.clear_spr
  %kept = vf.squeeze %x, %chosen : !vf.reg<f32>
  vf.squeeze_store %t, %kept
}
// docs:end

// CHECK-LABEL: @widths(
pl.vector_function @widths(%h: !vf.reg<f16>, %x: !vf.reg<f32>, %unknown: !vf.mask<b16>) {
  // CHECK:      check.quirk kind(coarse_select)
  // CHECK-NEXT: vf.select
  %less = vf.lt %h, %h : !vf.mask<b16>
  %retagged = vf.mask_cast %less : !vf.mask<b32>
  %a = vf.select %x, %x, %retagged : !vf.reg<f32>

  // CHECK:      check.quirk kind(idle_cast)
  // CHECK-NEXT: vf.astype
  %words = vf.create_mask pattern(all) : !vf.mask<b32>
  %even = vf.mask_cast %words : !vf.mask<b16>
  %b = vf.astype %h, %even layout(one) : !vf.reg<f32>

  // CHECK-NOT:  check.
  %wider = vf.mask_unpack %less : !vf.mask<b32>
  %c = vf.select %x, %x, %wider : !vf.reg<f32>
  %d = vf.astype %h, %even : !vf.reg<f32>
  %e = vf.astype %h, %unknown layout(one) : !vf.reg<f32>
  %f = vf.squeeze %x mode(no_store_reg) : !vf.reg<f32>
}

// CHECK-LABEL: @packs(
pl.vector_function @packs(%t: !tile, %h: !vf.reg<f16>, %at: i64, %n: i32) {
  // CHECK:      check.quirk kind(sparse_pack)
  // CHECK-NEXT: vf.store_align
  %words = vf.create_mask pattern(all) : !vf.mask<b32>
  %even = vf.mask_cast %words : !vf.mask<b16>
  vf.store_align %t, %at, %h, %even dist(pack)

  // CHECK:      scf.if
  // CHECK-NEXT: check.quirk kind(short_pack)
  %halves = vf.update_mask %n : !vf.mask<b16>
  %short = vf.mask_cast %halves : !vf.mask<b32>
  vf.store_align %t, %at, %h, %short dist(pack_b32)

  // CHECK-NOT:  check.
  vf.store_align %t, %at, %h, %words dist(pack_b32)
  vf.store_align %t, %at, %h, %halves dist(pack)
  vf.store_align %t, %at, %h, %even
}

// CHECK-LABEL: @peak(
// CHECK:      check.track_lanes slot([[EDGE:.]]) lanes(64){{$}}
// CHECK-NEXT: scf.for
// CHECK-NEXT: check.track_lanes sources({{.}}[[EDGE]]]) slot([[OLD:.]]) lanes(64)
// CHECK-NEXT: vf.max
// CHECK-NEXT: check.track_lanes active(%tail) sources({{.}}[[OLD]]]) label("vf.max") starts slot([[NEW:.]]) lanes(64)
// CHECK-NEXT: check.track_lanes sources({{.}}[[NEW]]]) ends slot([[EDGE]]) lanes(64)
// CHECK:      check.track_lanes sources({{.}}[[EDGE]]]) slot([[LAST:.]]) lanes(64)
// CHECK-NEXT: check.reduced_lanes label("vf.reduce_max") slot([[LAST]]) lanes(64)
pl.vector_function @peak(%x: !vf.reg<f32>, %tail: !vf.mask<b32>, %n: i64) {
  %peak = scf.for %i = %n to %n step %n iter_args(%old = %x) -> (!vf.reg<f32>) : i64 {
    %new = vf.max %old, %x, %tail : !vf.reg<f32>
    scf.yield %new : !vf.reg<f32>
  }
  %top = vf.reduce_max %peak : !vf.reg<f32>
}

// No mask zeroes this accumulator.
// CHECK-LABEL: @merged(
// CHECK-NOT:  check.
pl.vector_function @merged(%x: !vf.reg<f32>, %tail: !vf.mask<b32>, %n: i64) {
  %peak = scf.for %i = %n to %n step %n iter_args(%old = %x) -> (!vf.reg<f32>) : i64 {
    %new = vf.max %old, %x, %tail merge(%old) : !vf.reg<f32>
    scf.yield %new : !vf.reg<f32>
  }
  %top = vf.reduce_max %peak : !vf.reg<f32>
}

// CHECK-LABEL: @moves(
// CHECK:      pl.move %packed, %nd[]{{$}}
// CHECK-NEXT: pl.move %padded, %nd[] {{.*}}"check.quirks"
pl.kernel @moves() {
  pl.section vector {
    %nd = pl.make_tile addr(0) : !pl.tile<32x32xf16, vec>
    %packed = pl.make_tile addr(2048) : !pl.tile<32x32xf16, vec, layout = nz, compact = 1>
    %padded = pl.make_tile addr(2048) : !pl.tile<32x32xf16, vec, layout = nz>
    pl.move %packed, %nd[]
    pl.move %padded, %nd[]
  }
}
