// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @addptr_retypes(%p: !pl.ptr<f32>, %n: i64) {
  // expected-error @+1 {{needs !pl.ptr<f32> for its result}}
  %r = pl.addptr %p, %n : !pl.ptr<f16>
  func.return
}

// -----

func.func @addptr_by_nibbles(%p4: !pl.ptr<i4>, %n: i64) {
  // expected-error @+1 {{cannot step by the sub-byte type i4}}
  %r = pl.addptr %p4, %n : !pl.ptr<i4>
  func.return
}

// -----

func.func @missing_extent(%p: !pl.ptr<f32>) {
  // expected-error @+1 {{has 0 extents for !pl.tensor<?x8xf32>}}
  %r = pl.make_tensor %p[][] : !pl.tensor<?x8xf32>
  func.return
}

// -----

func.func @missing_stride(%p: !pl.ptr<f32>, %n: i64) {
  // expected-error @+1 {{has 1 strides for rank 2}}
  %r = pl.make_tensor %p[][%n] : !pl.tensor<4x8xf32>
  func.return
}

// -----

func.func @strided_nibbles(%p: !pl.ptr<f32>, %n: i64) {
  // expected-error @+1 {{needs the constant 1 as last stride}}
  %r = pl.make_tensor %p[][%n] : !pl.tensor<8xi4>
  func.return
}

// -----

func.func @bytes_of_wide_elements(%p: !pl.ptr<f32>) {
  // expected-error @+1 {{only a tensor of 4-bit elements can count bytes}}
  %r = pl.make_tensor %p[][] : !pl.tensor<8xf32, bytes>
  func.return
}

// -----

func.func @one_step(%x: !pl.tensor<16x32xf32>, %n: i64) {
  // expected-error @+1 {{takes [row_stride, col_stride], not 1 values}}
  pl.set_stride %x[%n]
  func.return
}

// -----

func.func @steps_of_nz(%xnz: !pl.tensor<16x32xf32, nz>, %n: i64) {
  // expected-error @+1 {{cannot change the steps of an NZ tensor}}
  pl.set_stride %xnz[%n, %n]
  func.return
}

// -----

func.func @slice_of_left(%t: !pl.tile<16x32xf32, left>, %n: i64) {
  // expected-error @+1 {{takes a Vec, Mat or Acc tile, not one in Left}}
  %r = pl.slice %t[%n, %n][%n, %n] : !pl.tile<16x32xf32, left>
  func.return
}

// -----

func.func @slice_of_zn_in_vec(%zn: !pl.tile<16x32xf32, vec, layout = zn>, %n: i64) {
  // expected-error @+1 {{takes a Vec tile of layout ND or DN or NZ, not ZN}}
  %r = pl.slice %zn[%n, %n][%n, %n] : !pl.tile<16x32xf32, vec, layout = zn>
  func.return
}

// -----

func.func @start_inside_a_block(%t: !pl.tile<32x32xf32, acc>, %n: i64) {
  %c8 = arith.constant 8 : i64
  // expected-error @+1 {{starts at column 8, which is not aligned to the blocks of this NZ tile}}
  %r = pl.slice %t[%n, %c8][%n, %n] : !pl.tile<32x32xf32, acc>
  func.return
}

// -----

func.func @one_start(%t: !pl.tile<16x32xf32, vec>, %n: i64) {
  // expected-error @+1 {{takes two starts and two stops}}
  %r = pl.slice %t[%n][%n, %n] : !pl.tile<16x32xf32, vec>
  func.return
}

// -----

func.func @negative_bound(%t: !pl.tile<16x32xf32, vec>, %n: i64) {
  %cm1 = arith.constant -1 : i64
  // expected-error @+1 {{has the bound -1}}
  %r = pl.slice %t[%n, %n][%cm1, %n] : !pl.tile<16x32xf32, vec>
  func.return
}

// -----

func.func @start_past_the_end(%t: !pl.tile<16x32xf32, vec>, %n: i64) {
  %c16 = arith.constant 16 : i64
  // expected-error @+1 {{starts at 16, which is out of range [0, 16)}}
  %r = pl.slice %t[%c16, %n][%n, %n] : !pl.tile<16x32xf32, vec>
  func.return
}

// -----

func.func @empty_range(%t: !pl.tile<16x32xf32, vec>, %n: i64) {
  %c1 = arith.constant 1 : i64
  // expected-error @+1 {{has the empty range 1:1}}
  %r = pl.slice %t[%c1, %n][%c1, %n] : !pl.tile<16x32xf32, vec>
  func.return
}

// -----

func.func @odd_nibble(%q: !pl.tile<1x64xi4, vec>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // expected-error @+1 {{starts in the middle of a byte}}
  %r = pl.slice %q[%c0, %c1][%n, %n] : !pl.tile<1x64xi4, vec>
  func.return
}

// -----

func.func @other_space(%t: !pl.tile<16x32xf32, vec>) {
  // expected-error @+1 {{keep the memory space}}
  %r = pl.reinterpret %t : !pl.tile<16x32xf32, mat>
  func.return
}

// -----

func.func @misaligned_view(%n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %whole = pl.make_tile addr(0) : !pl.tile<16x32xf32, vec>
  %part = pl.slice %whole[%c0, %c1][%n, %n] : !pl.tile<16x32xf32, vec>
  // expected-error @+1 {{not aligned to the 8 bytes of i64}}
  %r = pl.reinterpret %part : !pl.tile<1x4xi64, vec>
  func.return
}

// -----

pl.kernel @window_on_nibbles(%x: !pl.tensor<8xi4>, %i: i64) {
  // expected-error @+1 {{does not take the sub-byte type i4}}
  %w = pl.tensor_view %x[%i][] : !pl.tensor<2xi4>
}

// -----

pl.kernel @window_on_nz(%x: !pl.tensor<32x32xf16, nz>, %i: i64) {
  // expected-error @+1 {{needs strides, which an NZ tensor lacks}}
  %w = pl.tensor_view %x[%i, %i][] : !pl.tensor<16x16xf16, nz>
}

// -----

pl.kernel @window_of_another_rank(%x: !pl.tensor<4x8xf32>, %i: i64) {
  // expected-error @+1 {{has a shape of rank 1 for a tensor of rank 2}}
  %w = pl.tensor_view %x[%i, %i][] : !pl.tensor<2xf32>
}

// -----

pl.kernel @window_with_one_offset(%x: !pl.tensor<4x8xf32>, %i: i64) {
  // expected-error @+1 {{has 1 offsets for a tensor of rank 2}}
  %w = pl.tensor_view %x[%i][] : !pl.tensor<2x2xf32>
}

// -----

pl.kernel @window_of_another_dtype(%x: !pl.tensor<4x8xf32>, %i: i64) {
  // expected-error @+1 {{needs !pl.tensor<2x2xf32> for its result}}
  %w = pl.tensor_view %x[%i, %i][] : !pl.tensor<2x2xi32>
}

// -----

pl.kernel @window_without_its_extent(%x: !pl.tensor<4x8xf32>, %i: i64) {
  // expected-error @+1 {{has 0 extents for !pl.tensor<?x2xf32>}}
  %w = pl.tensor_view %x[%i, %i][] : !pl.tensor<?x2xf32>
}
