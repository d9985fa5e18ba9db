// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @load_into_left(%left: !pl.tile<16x16xf32, left>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{takes a Vec or Mat tile, not one in Left}}
  pl.load %left, %x[%n, %n]
  func.return
}

// -----

func.func @load_into_fractals(%nz: !pl.tile<16x16xf32, vec, layout = nz>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{cannot change the layout}}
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

func.func @fractal_tensor(%tile: !pl.tile<2x64xf32, vec>, %xnz: !pl.tensor<16x16xf32, nz>, %n: i64) {
  // expected-error @+1 {{on an NZ tensor needs an NZ tile, not ND}}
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

// -----

func.func @atomic_load(%t: !pl.tile<16x32xf32, vec>, %x: !pl.tensor<16x32xf32>, %n: i64) {
  // expected-error @+1 {{cannot be atomic; only a store can}}
  pl.load %t, %x[%n, %n] atomic
  func.return
}

// -----

func.func @atomic_unsigned(%t: !pl.tile<16x32xf32, vec>, %xu: !pl.tensor<16x32xui32>, %n: i64) {
  // expected-error @+1 {{does not take ui32}}
  pl.store %t, %xu[%n, %n] atomic
  func.return
}

// -----

func.func @zn_tensor(%t: !pl.tile<16x32xf32, vec>, %xzn: !pl.tensor<16x32xf32, zn>, %n: i64) {
  // expected-error @+1 {{takes an ND or NZ tensor, not ZN}}
  pl.load %t, %xzn[%n, %n]
  func.return
}

// -----

func.func @transposed_nz_tensor(%nz: !pl.tile<16x32xf32, vec, layout = nz>, %xnz: !pl.tensor<16x32xf32, nz>, %n: i64) {
  // expected-error @+1 {{runs along its last two axes, in order}}
  pl.load %nz, %xnz[%n, %n] order([1, 0])
  func.return
}

// -----

func.func @inside_a_strip(%nz: !pl.tile<16x32xf32, vec, layout = nz>, %xnz: !pl.tensor<16x32xf32, nz>, %n: i64) {
  %c4 = arith.constant 4 : i64
  // expected-error @+1 {{needs a multiple of 8 for its column offset, not 4}}
  pl.load %nz, %xnz[%n, %c4]
  func.return
}

// -----

func.func @init_nothing(%x: !pl.tensor<16x32xf32>, %n: i64, %f: f32) {
  %c0 = arith.constant 0 : i64
  // expected-error @+1 {{has size 0, but the size must be positive}}
  pl.init_output %x, %n, %c0, %f
  func.return
}

// -----

func.func @init_too_much(%x: !pl.tensor<16x32xf32>, %f: f32) {
  %c1 = arith.constant 1 : i64
  %c512 = arith.constant 512 : i64
  // expected-error @+1 {{ends at element 513, which exceeds the tensor's 512}}
  pl.init_output %x, %c1, %c512, %f
  func.return
}
