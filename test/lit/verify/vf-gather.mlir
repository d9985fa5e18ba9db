// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @index_too_narrow(%tile: !pl.tile<1x64xf32, vec>, %ui16: !vf.reg<ui16>) {
  // expected-error @+1 {{'vf.gather' needs an index of ui32 for f32 data, but got ui16}}
  %r = vf.gather %tile, %ui16 : !vf.reg<f32>
  func.return
}

// -----

func.func @bytes_not_widened(%bytes: !vf.ptr<i8>, %ui16: !vf.reg<ui16>) {
  // expected-error @+1 {{needs !vf.reg<i16> for its result}}
  %r = vf.gather %bytes, %ui16 : !vf.reg<i8>
  func.return
}

// -----

func.func @mask_of_the_data(%halves: !vf.ptr<f16>, %ui32: !vf.reg<ui32>, %b16: !vf.mask<b16>) {
  // expected-error @+1 {{needs a b32 mask, but got b16}}
  %r = vf.gather %halves, %ui32, %b16 : !vf.reg<f16>
  func.return
}

// -----

func.func @signed_index(%f32: !vf.reg<f32>, %i32: !vf.reg<i32>) {
  // expected-error @+1 {{needs an index of ui32 for f32 data, but got i32}}
  %r = vf.gather_lanes %f32, %i32 : !vf.reg<f32>
  func.return
}

// -----

func.func @lanes_of_64_bits(%ui64: !vf.reg<ui64>) {
  // expected-error @+1 {{does not take ui64}}
  %r = vf.gather_lanes %ui64, %ui64 : !vf.reg<ui64>
  func.return
}

// -----

func.func @scatter_of_another_width(%tile: !pl.tile<1x64xf32, vec>, %ui32: !vf.reg<ui32>, %f16: !vf.reg<f16>) {
  // expected-error @+1 {{needs a register of 32-bit lanes for a tile of f32, but got f16}}
  vf.scatter %tile, %ui32, %f16
  func.return
}

// -----

func.func @gather_blocks_with_a_narrow_index(%t: !vf.ptr<f32>, %ui16: !vf.reg<ui16>) {
  // expected-error @+1 {{'vf.gather_blocks' needs an index of ui32}}
  %r = vf.gather_blocks %t, %ui16 : !vf.reg<f32>
  func.return
}
