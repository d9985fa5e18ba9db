// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @rearrange(
pl.vector_function @rearrange(%f32: !vf.reg<f32>, %i8: !vf.reg<i8>, %i16: !vf.reg<i16>, %b16: !vf.mask<b16>, %b32: !vf.mask<b32>, %lanes: vector<64xi1>, %n: i64, %word: i32) {
  // CHECK: %low, %high = vf.interleave %f32, %f32 : !vf.reg<f32>, !vf.reg<f32>
  %low, %high = vf.interleave %f32, %f32 : !vf.reg<f32>, !vf.reg<f32>
  // CHECK: %evens, %odds = vf.de_interleave %i8, %i8 : !vf.reg<i8>, !vf.reg<i8>
  %evens, %odds = vf.de_interleave %i8, %i8 : !vf.reg<i8>, !vf.reg<i8>
  // CHECK: %packed = vf.pack %i16 part(upper) : !vf.reg<ui8>
  %packed = vf.pack %i16 part(upper) : !vf.reg<ui8>
  // CHECK: %wide = vf.unpack %i16 : !vf.reg<i32>
  %wide = vf.unpack %i16 : !vf.reg<i32>
  // CHECK: %left, %right = vf.mask_interleave %b16, %b16 width(16) : !vf.mask<b16>, !vf.mask<b16>
  %left, %right = vf.mask_interleave %b16, %b16 width(16) : !vf.mask<b16>, !vf.mask<b16>
  // CHECK: %joined, %rest = vf.mask_de_interleave %b32, %lanes width(16) : !vf.mask<b16>, !vf.mask<b16>
  %joined, %rest = vf.mask_de_interleave %b32, %lanes width(16) : !vf.mask<b16>, !vf.mask<b16>
  // CHECK: %finer = vf.mask_pack %b32 : !vf.mask<b16>
  %finer = vf.mask_pack %b32 : !vf.mask<b16>
  // CHECK: %coarser = vf.mask_unpack %b16 part(upper) : !vf.mask<b32>
  %coarser = vf.mask_unpack %b16 part(upper) : !vf.mask<b32>
  // CHECK: %ranks = vf.unsqueeze %b32 : !vf.reg<ui32>
  %ranks = vf.unsqueeze %b32 : !vf.reg<ui32>
  // CHECK: %up = vf.arange %n : !vf.reg<f16>
  %up = vf.arange %n : !vf.reg<f16>
  // CHECK: %down = vf.arange %word order(decrease_order) : !vf.reg<ui32>
  %down = vf.arange %word order(decrease_order) : !vf.reg<ui32>
}
