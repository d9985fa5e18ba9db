// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @load_into_mat(%mat: !pl.tile<16x16xf32, mat>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{on a Mat tile is not supported; use a Vec tile}}
  pl.load %mat, %x[%n, %n]
  func.return
}

// -----

func.func @load_into_fractals(%nz: !pl.tile<16x16xf32, vec, layout = nz>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{on a tile of layout NZ is not supported; use ND or DN}}
  pl.load %nz, %x[%n, %n]
  func.return
}

// -----

func.func @unstorable_dtype(%unsigned_nibbles: !pl.tile<1x64xui4, vec>, %x4: !pl.tensor<1x64xi4>, %n: i64) {
  // expected-error @+1 {{'pl.load' does not take ui4}}
  pl.load %unsigned_nibbles, %x4[%n, %n]
  func.return
}

// -----

func.func @widths_differ(%halves: !pl.tile<2x64xf16, vec>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{the tile holds f16 and the tensor f32}}
  pl.load %halves, %x[%n, %n]
  func.return
}

// -----

func.func @four_bit_elements(%nibbles: !pl.tile<1x64xi4, vec>, %x4: !pl.tensor<1x64xi4>, %n: i64) {
  // expected-error @+1 {{of 4-bit elements is not supported; move them as ui8}}
  pl.load %nibbles, %x4[%n, %n]
  func.return
}

// -----

func.func @fractal_tensor(%tile: !pl.tile<2x64xf32, vec>, %xnz: !pl.tensor<16x16xf32, nz>, %n: i64) {
  // expected-error @+1 {{on an NZ tensor is not supported}}
  pl.load %tile, %xnz[%n, %n]
  func.return
}

// -----

func.func @rank_zero(%tile: !pl.tile<2x64xf32, vec>, %x0: !pl.tensor<f32>) {
  // expected-error @+1 {{needs a tensor of rank 1 or more}}
  pl.load %tile, %x0[]
  func.return
}

// -----

func.func @too_few_offsets(%tile: !pl.tile<2x64xf32, vec>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{has 1 offsets for a tensor of rank 2; give one per axis}}
  pl.store %tile, %x[%n]
  func.return
}

// -----

func.func @negative_offset(%tile: !pl.tile<2x64xf32, vec>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  %cm1 = arith.constant -1 : i64
  // expected-error @+1 {{has offset -1, but offsets must be non-negative}}
  pl.load_tile %tile, %x[%cm1, %n]
  func.return
}

// -----

func.func @repeated_axis(%tile: !pl.tile<2x64xf32, vec>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{has order [1, 1]; give two distinct axes below 2}}
  pl.load %tile, %x[%n, %n] order([1, 1])
  func.return
}

// -----

func.func @transposing_store(%dn: !pl.tile<8x8xf32, vec, layout = dn>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{a store's order must be ascending}}
  pl.store_tile %dn, %x[%n, %n] order([1, 0])
  func.return
}

// -----

func.func @transposing_into_rows(%tile: !pl.tile<2x64xf32, vec>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{cannot change the layout}}
  pl.load %tile, %x[%n, %n] order([1, 0])
  func.return
}

// -----

pl.kernel @load_on_cube(%x: !pl.tensor<?x64xf32>, %n: i64) {
  %t = pl.make_tile addr(0) : !pl.tile<2x64xf32, vec>
  pl.section cube {
    // expected-error @+1 {{runs on a vector core; move it into pl.section_vector()}}
    pl.load %t, %x[%n, %n]
  }
}

// -----

func.func @element_of_fp8(%x8: !pl.tensor<8xf8E5M2>, %n: i64) {
  // expected-error @+1 {{'pl.getval' does not take f8E5M2}}
  %r = pl.getval %x8[%n] : i8
  func.return
}

// -----

func.func @element_of_other_type(%x: !pl.tensor<?x64xf32>, %n: i64, %half: f16) {
  // expected-error @+1 {{needs f32 for its element, but got f16}}
  pl.setval %x[%n], %half
  func.return
}

// -----

func.func @too_many_indices(%x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{has 3 indices for rank 2}}
  %r = pl.getval %x[%n, %n, %n] : f32
  func.return
}

// -----

func.func @element_of_mat(%mat: !pl.tile<16x16xf32, mat>, %n: i64) {
  // expected-error @+1 {{reaches only Vec tiles and tensors, not Mat}}
  %r = pl.getval %mat[%n] : f32
  func.return
}

// -----

func.func @flat_index_past_tile(%tile: !pl.tile<2x64xf32, vec>) {
  %c128 = arith.constant 128 : i64
  // expected-error @+1 {{index 128 is out of range [0, 128)}}
  %r = pl.getval %tile[%c128] : f32
  func.return
}

// -----

func.func @row_past_tile(%tile: !pl.tile<2x64xf32, vec>, %n: i64, %real: f32) {
  %c2 = arith.constant 2 : i64
  // expected-error @+1 {{index 2 is out of range [0, 2)}}
  pl.setval %tile[%c2, %n], %real
  func.return
}
