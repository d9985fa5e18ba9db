// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK: @types0(!vf.reg<i8>, !vf.reg<ui8>, !vf.reg<i16>, !vf.reg<ui16>)
func.func private @types0(!vf.reg<i8>, !vf.reg<ui8>, !vf.reg<i16>, !vf.reg<ui16>)
// CHECK: @types1(!vf.reg<i32>, !vf.reg<ui32>, !vf.reg<i64>, !vf.reg<ui64>)
func.func private @types1(!vf.reg<i32>, !vf.reg<ui32>, !vf.reg<i64>, !vf.reg<ui64>)
// CHECK: @types2(!vf.reg<f16>, !vf.reg<bf16>, !vf.reg<f32>, !vf.reg<i1>)
func.func private @types2(!vf.reg<f16>, !vf.reg<bf16>, !vf.reg<f32>, !vf.reg<i1>)
// CHECK: @types3(!vf.reg<f8E4M3FN>, !vf.reg<f8E5M2>, !vf.reg<f8E8M0FNU>, !vf.reg<hf8>)
func.func private @types3(!vf.reg<f8E4M3FN>, !vf.reg<f8E5M2>, !vf.reg<f8E8M0FNU>, !vf.reg<hf8>)
// CHECK: @types4(!vf.reg<f4>, !vf.reg<f4E2M1FN>, !vf.reg<f4E1M2>, !vf.reg<i4>)
func.func private @types4(!vf.reg<f4>, !vf.reg<f4E2M1FN>, !vf.reg<f4E1M2>, !vf.reg<i4>)
// CHECK: @types5(!vf.mask<b8>, !vf.mask<b16>, !vf.mask<b32>, !vf.mask<b64>, !vf.mask<any>)
func.func private @types5(!vf.mask<b8>, !vf.mask<b16>, !vf.mask<b32>, !vf.mask<b64>, !vf.mask<any>)
// CHECK: @types6(!vf.ptr<bf16>, !vf.tally)
func.func private @types6(!vf.ptr<bf16>, !vf.tally)

// CHECK: @signed_spelling(!vf.reg<i16>)
func.func private @signed_spelling(!vf.reg<si16>)

// CHECK-LABEL: @lanewise(
pl.vector_function @lanewise(%f16: !vf.reg<f16>, %b16: !vf.mask<b16>, %f32: !vf.reg<f32>, %b32: !vf.mask<b32>, %f8: !vf.reg<f8E5M2>, %b8: !vf.mask<b8>, %bf16: !vf.reg<bf16>, %u32: !vf.reg<ui32>, %lanes: vector<64xi1>, %u8: !vf.reg<ui8>, %u16: !vf.reg<ui16>, %n: i64, %i16: !vf.reg<i16>, %real: f32) {
  // CHECK: %sum = vf.add %f16, %f16 : !vf.reg<f16>
  %sum = vf.add %f16, %f16 : !vf.reg<f16>
  // CHECK: %merged = vf.add %f16, %f16, %b16 merge(%sum) : !vf.reg<f16>
  %merged = vf.add %f16, %f16, %b16 merge(%sum) : !vf.reg<f16>
  // CHECK: %abs = vf.abs %f32, %b32 : !vf.reg<f32>
  %abs = vf.abs %f32, %b32 : !vf.reg<f32>
  // CHECK: %and = vf.and %f8, %f8, %b8 : !vf.reg<f8E5M2>
  %and = vf.and %f8, %f8, %b8 : !vf.reg<f8E5M2>
  // CHECK: %or = vf.or %bf16, %bf16, %b16 : !vf.reg<bf16>
  %or = vf.or %bf16, %bf16, %b16 : !vf.reg<bf16>
  // CHECK: %xor = vf.xor %u32, %u32, %lanes : !vf.reg<ui32>
  %xor = vf.xor %u32, %u32, %lanes : !vf.reg<ui32>
  // CHECK: %not = vf.not %u8 {note = "kept"} : !vf.reg<ui8>
  %not = vf.not %u8 {note = "kept"} : !vf.reg<ui8>
  // CHECK: %left = vf.shift_left %u16, %n, %b16 : !vf.reg<ui16>
  %left = vf.shift_left %u16, %n, %b16 : !vf.reg<ui16>
  // CHECK: %right = vf.shift_right %u16, %i16 modulo : !vf.reg<ui16>
  %right = vf.shift_right %u16, %i16 modulo : !vf.reg<ui16>
  // CHECK: %filled = vf.full %real, %b32 merge(%f32) : !vf.reg<f32>
  %filled = vf.full %real, %b32 merge(%f32) : !vf.reg<f32>
  // CHECK: %highest = vf.full %f32 pos(highest) : !vf.reg<f32>
  %highest = vf.full %f32 pos(highest) : !vf.reg<f32>
  // CHECK: %bytes = vf.bit_cast %f32 : !vf.reg<ui8>
  %bytes = vf.bit_cast %f32 : !vf.reg<ui8>
}

// CHECK-LABEL: @compare(
pl.vector_function @compare(%f32: !vf.reg<f32>, %b32: !vf.mask<b32>, %real: f32) {
  // CHECK: %eq = vf.eq %f32, %f32, %b32 : !vf.mask<b32>
  %eq = vf.eq %f32, %f32, %b32 : !vf.mask<b32>
  // CHECK: %ne = vf.ne %f32, %f32, %b32 : !vf.mask<b32>
  %ne = vf.ne %f32, %f32, %b32 : !vf.mask<b32>
  // CHECK: %lt = vf.lt %f32, %f32, %b32 : !vf.mask<b32>
  %lt = vf.lt %f32, %f32, %b32 : !vf.mask<b32>
  // CHECK: %le = vf.le %f32, %f32, %b32 : !vf.mask<b32>
  %le = vf.le %f32, %f32, %b32 : !vf.mask<b32>
  // CHECK: %gt = vf.gt %f32, %f32, %b32 : !vf.mask<b32>
  %gt = vf.gt %f32, %f32, %b32 : !vf.mask<b32>
  // CHECK: %ge = vf.ge %f32, %f32, %b32 : !vf.mask<b32>
  %ge = vf.ge %f32, %f32, %b32 : !vf.mask<b32>
  // CHECK: %scalar = vf.lt %f32, %real : vector<64xi1>
  %scalar = vf.lt %f32, %real : vector<64xi1>
  // CHECK: %chosen = vf.select %f32, %f32, %eq : !vf.reg<f32>
  %chosen = vf.select %f32, %f32, %eq : !vf.reg<f32>
}

// CHECK-LABEL: @mask(
pl.vector_function @mask(%b8: !vf.mask<b8>, %b16: !vf.mask<b16>, %b32: !vf.mask<b32>, %word: i32) {
  // CHECK: %all = vf.create_mask pattern(all) : !vf.mask<b8>
  %all = vf.create_mask pattern(all) : !vf.mask<b8>
  // CHECK: %allf = vf.create_mask pattern(allf) : !vf.mask<b8>
  %allf = vf.create_mask pattern(allf) : !vf.mask<b8>
  // CHECK: %vl1 = vf.create_mask pattern(vl1) : !vf.mask<b8>
  %vl1 = vf.create_mask pattern(vl1) : !vf.mask<b8>
  // CHECK: %vl2 = vf.create_mask pattern(vl2) : !vf.mask<b8>
  %vl2 = vf.create_mask pattern(vl2) : !vf.mask<b8>
  // CHECK: %vl3 = vf.create_mask pattern(vl3) : !vf.mask<b8>
  %vl3 = vf.create_mask pattern(vl3) : !vf.mask<b8>
  // CHECK: %vl4 = vf.create_mask pattern(vl4) : !vf.mask<b8>
  %vl4 = vf.create_mask pattern(vl4) : !vf.mask<b8>
  // CHECK: %vl8 = vf.create_mask pattern(vl8) : !vf.mask<b8>
  %vl8 = vf.create_mask pattern(vl8) : !vf.mask<b8>
  // CHECK: %vl16 = vf.create_mask pattern(vl16) : !vf.mask<b8>
  %vl16 = vf.create_mask pattern(vl16) : !vf.mask<b8>
  // CHECK: %vl32 = vf.create_mask pattern(vl32) : !vf.mask<b8>
  %vl32 = vf.create_mask pattern(vl32) : !vf.mask<b8>
  // CHECK: %vl64 = vf.create_mask pattern(vl64) : !vf.mask<b8>
  %vl64 = vf.create_mask pattern(vl64) : !vf.mask<b8>
  // CHECK: %vl128 = vf.create_mask pattern(vl128) : !vf.mask<b8>
  %vl128 = vf.create_mask pattern(vl128) : !vf.mask<b8>
  // CHECK: %m3 = vf.create_mask pattern(m3) : !vf.mask<b8>
  %m3 = vf.create_mask pattern(m3) : !vf.mask<b8>
  // CHECK: %m4 = vf.create_mask pattern(m4) : !vf.mask<b8>
  %m4 = vf.create_mask pattern(m4) : !vf.mask<b8>
  // CHECK: %h = vf.create_mask pattern(h) : !vf.mask<b8>
  %h = vf.create_mask pattern(h) : !vf.mask<b8>
  // CHECK: %q = vf.create_mask pattern(q) : !vf.mask<b8>
  %q = vf.create_mask pattern(q) : !vf.mask<b8>
  // CHECK: %and = vf.mask_and %b8, %b16, %b32 : !vf.mask<b8>
  %and = vf.mask_and %b8, %b16, %b32 : !vf.mask<b8>
  // CHECK: %or = vf.mask_or %b8, %b16, %b32 : !vf.mask<b8>
  %or = vf.mask_or %b8, %b16, %b32 : !vf.mask<b8>
  // CHECK: %xor = vf.mask_xor %b8, %b16, %b32 : !vf.mask<b8>
  %xor = vf.mask_xor %b8, %b16, %b32 : !vf.mask<b8>
  // CHECK: %select = vf.mask_select %b8, %b16, %b32 : !vf.mask<b8>
  %select = vf.mask_select %b8, %b16, %b32 : !vf.mask<b8>
  // CHECK: %not = vf.mask_not %b8, %all : !vf.mask<b8>
  %not = vf.mask_not %b8, %all : !vf.mask<b8>
  // CHECK: %tail = vf.update_mask %word : !vf.mask<b64>
  %tail = vf.update_mask %word : !vf.mask<b64>
  // CHECK: %cast = vf.mask_cast %b8 : !vf.mask<any>
  %cast = vf.mask_cast %b8 : !vf.mask<any>
  // CHECK: %booleans = vf.respace %b8 : vector<128xi1>
  %booleans = vf.respace %b8 : vector<128xi1>
}

// CHECK-LABEL: @histogram(
pl.vector_function @histogram(%u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  // CHECK: %low = vf.histograms %u16, %u8, %b8 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  %low = vf.histograms %u16, %u8, %b8 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  // CHECK: %tally = vf.tally : !vf.tally
  %tally = vf.tally : !vf.tally
  // CHECK: vf.tally_count %tally, %u8, %b8
  vf.tally_count %tally, %u8, %b8
  // CHECK: vf.tally_count %tally, %u8
  vf.tally_count %tally, %u8
  // CHECK: %high = vf.tally_read %tally, %u16 bin_type(bin1) hist_type(accumulate) : !vf.reg<ui16>
  %high = vf.tally_read %tally, %u16 bin_type(bin1) hist_type(accumulate) : !vf.reg<ui16>
}

// CHECK-LABEL: @memory(
pl.vector_function @memory(%tile: !pl.tile<2x64xf32, vec>, %n: i64, %b8: !vf.mask<b8>) {
  // CHECK: %upper = vf.offset %tile, %n : !vf.ptr<f32>
  %upper = vf.offset %tile, %n : !vf.ptr<f32>
  // CHECK: %loaded = vf.load_align %upper, %n : !vf.reg<ui8>
  %loaded = vf.load_align %upper, %n : !vf.reg<ui8>
  // CHECK: vf.store_align %tile, %n, %loaded, %b8
  vf.store_align %tile, %n, %loaded, %b8
  // CHECK: vf.store_align %upper, %n, %loaded
  vf.store_align %upper, %n, %loaded
}
