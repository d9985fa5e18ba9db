// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @memory(
pl.vector_function @memory(%t: !pl.tile<2x64xf32, vec>, %n: i64, %stride: i16, %b32: !vf.mask<b32>) {
  // CHECK: %moved = vf.offset %t, %n bytes : !vf.ptr<f32>
  %moved = vf.offset %t, %n bytes : !vf.ptr<f32>
  // CHECK: %scale = vf.load_align %t, %n dist(brc_b32) : !vf.reg<f32>
  %scale = vf.load_align %t, %n dist(brc_b32) : !vf.reg<f32>
  // CHECK: %even, %odd = vf.load_pair %t, %n dist(dintlv_b16) : !vf.reg<f16>, !vf.reg<f16>
  %even, %odd = vf.load_pair %t, %n dist(dintlv_b16) : !vf.reg<f16>, !vf.reg<f16>
  // CHECK: %all = vf.load_blocks %t, %n, %stride : !vf.reg<f32>
  %all = vf.load_blocks %t, %n, %stride : !vf.reg<f32>
  // CHECK: %some = vf.load_blocks %t, %n, %stride, %b32 : !vf.reg<f32>
  %some = vf.load_blocks %t, %n, %stride, %b32 : !vf.reg<f32>
  // CHECK: %keep = vf.load_mask %t, %n dist(ds) : !vf.mask<any>
  %keep = vf.load_mask %t, %n dist(ds) : !vf.mask<any>
  // CHECK: vf.store_align %t, %n, %even, %b32 dist(pack_b32)
  vf.store_align %t, %n, %even, %b32 dist(pack_b32)
  // CHECK: vf.store_pair %t, %n, %even, %odd dist(intlv)
  vf.store_pair %t, %n, %even, %odd dist(intlv)
  // CHECK: vf.store_blocks %t, %n, %all, %stride, %b32
  vf.store_blocks %t, %n, %all, %stride, %b32
  // CHECK: vf.store_mask %t, %n, %keep dist(pack)
  vf.store_mask %t, %n, %keep dist(pack)
  // CHECK: vf.mem_bar mode(vst_vld)
  vf.mem_bar mode(vst_vld)
}
