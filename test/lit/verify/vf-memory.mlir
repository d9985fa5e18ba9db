// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @load_from_mat(%mat: !pl.tile<16x16xf32, mat>, %n: i64) {
  // expected-error @+1 {{reaches only Vec memory, but this tile is in Mat}}
  %r = vf.load_align %mat, %n : !vf.reg<f32>
  func.return
}

// -----

func.func @offset_changes_dtype(%tile: !pl.tile<2x64xf32, vec>, %n: i64) {
  // expected-error @+1 {{needs !vf.ptr<f32> for its result, but got !vf.ptr<f16>}}
  %r = vf.offset %tile, %n : !vf.ptr<f16>
  func.return
}

// -----

func.func @store_under_other_lanes(%tile: !pl.tile<2x64xf32, vec>, %n: i64, %f32: !vf.reg<f32>, %b16: !vf.mask<b16>) {
  // expected-error @+1 {{needs a b32 mask, but got b16}}
  vf.store_align %tile, %n, %f32, %b16
  func.return
}

// -----

func.func @load_from_tensor(%x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{'vf.load_align' is malformed}}
  %r = vf.load_align %x, %n : !vf.reg<f32>
  func.return
}

// -----

func.func @pair_without_dintlv(%t: !pl.tile<2x64xf32, vec>, %n: i64) {
  // expected-error @+1 {{moves two registers, which NORM does not; use DINTLV_B8, DINTLV_B16 or DINTLV_B32}}
  %a, %b = vf.load_pair %t, %n dist(norm) : !vf.reg<f32>, !vf.reg<f32>
  func.return
}

// -----

func.func @pair_of_two_dtypes(%t: !pl.tile<2x64xf32, vec>, %n: i64, %x: !vf.reg<f32>, %u8: !vf.reg<ui8>) {
  // expected-error @+1 {{needs registers of one dtype, but got f32 and ui8}}
  vf.store_pair %t, %n, %x, %u8 dist(intlv)
  func.return
}

// -----

func.func @intlv_of_one_register(%t: !pl.tile<2x64xf32, vec>, %n: i64, %x: !vf.reg<f32>) {
  // expected-error @+1 {{moves one register, but INTLV_B32 needs two}}
  vf.store_align %t, %n, %x dist(intlv_b32)
  func.return
}

// -----

func.func @upsample_without_width(%t: !pl.tile<2x64xf32, vec>, %n: i64) {
  // expected-error @+1 {{has no US for 32-bit data; name the width with US_B8 or US_B16}}
  %r = vf.load_align %t, %n dist(us) : !vf.reg<f32>
  func.return
}

// -----

func.func @broadcast_a_mask(%t: !pl.tile<2x64xf32, vec>, %n: i64) {
  // expected-error @+1 {{cannot move a mask with BRC; use one of NORM, US, DS}}
  %r = vf.load_mask %t, %n dist(brc) : !vf.mask<any>
  func.return
}

// -----

func.func @pack4_a_mask(%t: !pl.tile<2x64xf32, vec>, %n: i64, %b32: !vf.mask<b32>) {
  // expected-error @+1 {{cannot move a mask with PACK4; use one of NORM, PACK}}
  vf.store_mask %t, %n, %b32 dist(pack4)
  func.return
}

// -----

func.func @masked_first_element(%t: !pl.tile<2x64xf32, vec>, %n: i64, %x: !vf.reg<f32>, %b32: !vf.mask<b32>) {
  // expected-error @+1 {{always writes with FIRST_ELEMENT; leave the mask out}}
  vf.store_align %t, %n, %x, %b32 dist(first_element)
  func.return
}

// -----

func.func @pack4_under_the_registers_lanes(%t: !pl.tile<2x64xf32, vec>, %n: i64, %u8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{needs a b32 mask, but got b8}}
  vf.store_align %t, %n, %u8, %b8 dist(pack4)
  func.return
}

// -----

func.func @load_blocks_with_a_wide_stride(%t: !vf.ptr<f32>, %n: i64) {
  // expected-error @+1 {{operand 'stride'}}
  %r = vf.load_blocks %t, %n, %n : !vf.reg<f32>
  func.return
}

// -----

func.func @store_blocks_under_another_mask(%t: !vf.ptr<f32>, %n: i64, %f32: !vf.reg<f32>, %stride: i16, %b16: !vf.mask<b16>) {
  // expected-error @+1 {{'vf.store_blocks' needs a b32 mask, but got b16}}
  vf.store_blocks %t, %n, %f32, %stride, %b16
  func.return
}

// -----

func.func @mem_bar_of_an_unknown_kind() {
  // expected-error @+1 {{vst_vld}}
  vf.mem_bar mode(all)
  func.return
}
