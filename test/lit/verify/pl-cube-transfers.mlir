// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @store_from_mat(%a: !pl.tile<16x16xf16, mat>, %b: !pl.tensor<16x16xf16>, %n: i64) {
  // expected-error @+1 {{takes a Vec or Acc tile, not one in Mat}}
  pl.store %a, %b[%n, %n]
  func.return
}

// -----

func.func @ascending_into_zn(%a: !pl.tile<16x16xf16, mat, layout = zn>, %b: !pl.tensor<16x16xf16>, %n: i64) {
  // expected-error @+1 {{into a ZN tile needs a descending order}}
  pl.load %a, %b[%n, %n]
  func.return
}

// -----

func.func @transposed_fp4_into_nz(%a: !pl.tile<64x64xf4E2M1FN, mat>, %b: !pl.tensor<64x64xf4E2M1FN>, %n: i64) {
  // expected-error @+1 {{cannot transpose 4-bit elements into an NZ tile}}
  pl.load %a, %b[%n, %n] order([1, 0])
  func.return
}

// -----

func.func @scales_without_pairs(%a: !pl.tile<16x2xf8E8M0FNU, mat, layout = zz>, %b: !pl.tensor<16x2xf8E8M0FNU>, %n: i64) {
  // expected-error @+1 {{rank 3 or more with a last axis of 2}}
  pl.load %a, %b[%n, %n]
  func.return
}

// -----

func.func @scales_from_half_a_pair(%a: !pl.tile<16x2xf8E8M0FNU, mat, layout = zz>, %b: !pl.tensor<16x1x2xf8E8M0FNU>, %n: i64) {
  %one = arith.constant 1 : i64
  // expected-error @+1 {{its last offset is 0, not 1}}
  pl.load %a, %b[%n, %n, %one]
  func.return
}

// -----

func.func @order_names_the_pairs(%a: !pl.tile<16x2xf8E8M0FNU, mat, layout = zz>, %b: !pl.tensor<16x1x2xf8E8M0FNU>, %n: i64) {
  // expected-error @+1 {{two distinct axes below 2}}
  pl.load %a, %b[%n, %n, %n] order([0, 2])
  func.return
}

// -----

func.func @nz_tensor_has_its_own_strips(%a: !pl.tile<16x16xf32, acc>, %b: !pl.tensor<32x32xi8, nz>, %c: f32, %n: i64) {
  // expected-error @+1 {{a multiple of 32 for its tile columns, not 16}}
  pl.store %a, %b[%n, %n] scale(%c)
  func.return
}

// -----

func.func @load_with_relu(%a: !pl.tile<16x16xf16, mat>, %b: !pl.tensor<16x16xf16>, %n: i64) {
  // expected-error @+1 {{takes relu, scale and phase only from an Acc tile}}
  pl.load %a, %b[%n, %n] relu
  func.return
}

// -----

func.func @half_acc(%a: !pl.tile<16x16xf16, acc>, %b: !pl.tensor<16x16xf16>, %n: i64) {
  // expected-error @+1 {{use one of f32, i32}}
  pl.store %a, %b[%n, %n]
  func.return
}

// -----

func.func @int8_without_a_scale(%a: !pl.tile<16x16xf32, acc>, %b: !pl.tensor<16x16xi8>, %n: i64) {
  // expected-error @+1 {{cannot convert f32 to i8 without a scale; it can give f16, bf16, f32}}
  pl.store %a, %b[%n, %n]
  func.return
}

// -----

func.func @int32_with_a_scale(%a: !pl.tile<16x16xi32, acc>, %b: !pl.tensor<16x16xi32>, %c: f32, %n: i64) {
  // expected-error @+1 {{cannot convert i32 to i32 with a scale}}
  pl.store %a, %b[%n, %n] scale(%c)
  func.return
}

// -----

func.func @only_stores_narrow_int32(%a: !pl.tile<16x16xf16, vec>, %b: !pl.tile<16x16xi32, acc>) {
  // expected-error @+1 {{cannot convert i32 to f16 without a scale}}
  pl.move %a, %b[]
  func.return
}

// -----

func.func @half_scale(%a: !pl.tile<16x16xf32, acc>, %b: !pl.tensor<16x16xf16>, %c: f16, %n: i64) {
  // expected-error @+1 {{needs an f32, i32, i64 or a tile for its scale, but got f16}}
  pl.store %a, %b[%n, %n] scale(%c)
  func.return
}

// -----

func.func @scales_in_vec(%a: !pl.tile<16x16xf32, acc>, %b: !pl.tensor<16x16xf16>, %c: !pl.tile<1x16xi64, vec>, %n: i64) {
  // expected-error @+1 {{in Scaling, but it is in Vec}}
  pl.store %a, %b[%n, %n] scale(%c)
  func.return
}

// -----

func.func @float_scales(%a: !pl.tile<16x16xf32, acc>, %b: !pl.tensor<16x16xf16>, %c: !pl.tile<1x16xf32, scaling>, %n: i64) {
  // expected-error @+1 {{a scale tile of i64, not f32}}
  pl.store %a, %b[%n, %n] scale(%c)
  func.return
}

// -----

func.func @scales_per_row(%a: !pl.tile<16x16xf32, acc>, %b: !pl.tensor<16x16xf16>, %c: !pl.tile<16x1xi64, scaling>, %n: i64) {
  // expected-error @+1 {{scales are per column}}
  pl.store %a, %b[%n, %n] scale(%c)
  func.return
}

// -----

func.func @atomic_with_scales(%a: !pl.tile<16x16xf32, acc>, %b: !pl.tensor<16x16xf16>, %c: !pl.tile<1x16xi64, scaling>, %n: i64) {
  // expected-error @+1 {{cannot be atomic with a scale tile}}
  pl.store %a, %b[%n, %n] scale(%c) atomic
  func.return
}

// -----

func.func @dual_with_scales(%a: !pl.tile<16x16xf16, vec>, %b: !pl.tile<16x16xf32, acc>, %c: !pl.tile<1x16xi64, scaling>) {
  // expected-error @+1 {{cannot take a scale tile in a dual mode}}
  pl.move %a, %b[] scale(%c) mode(dualmodesplitn)
  func.return
}

// -----

func.func @dual_into_dn(%a: !pl.tile<16x16xf16, vec, layout = dn>, %b: !pl.tile<16x16xf32, acc>) {
  // expected-error @+1 {{needs its dst in layout ND or NZ, not DN}}
  pl.move %a, %b[] mode(dualmodesplitm)
  func.return
}

// -----

func.func @acc_into_zn(%a: !pl.tile<16x16xf16, mat, layout = zn>, %b: !pl.tile<16x16xf32, acc>) {
  // expected-error @+1 {{from Acc to Mat needs its dst in layout NZ, not ZN}}
  pl.move %a, %b[]
  func.return
}

// -----

func.func @mode_into_mat(%a: !pl.tile<16x16xf16, mat>, %b: !pl.tile<16x16xf32, acc>) {
  // expected-error @+1 {{takes a mode only from an Acc tile to Vec, not Acc to Mat}}
  pl.move %a, %b[] mode(singlemodevec0)
  func.return
}

// -----

func.func @mat_to_vec(%a: !pl.tile<16x16xf16, vec>, %b: !pl.tile<16x16xf16, mat>) {
  // expected-error @+1 {{has no path from Mat to Vec}}
  pl.move %a, %b[]
  func.return
}

// -----

func.func @larger_left(%a: !pl.tile<32x16xf16, left>, %b: !pl.tile<16x16xf16, mat>) {
  // expected-error @+1 {{cannot insert [16, 16] into a Left tile of [32, 16]}}
  pl.move %a, %b[]
  func.return
}

// -----

func.func @zz_left(%a: !pl.tile<16x16xf16, left, layout = zz>, %b: !pl.tile<16x16xf16, mat>) {
  // expected-error @+1 {{needs its dst in layout NZ, not ZZ}}
  pl.move %a, %b[]
  func.return
}

// -----

func.func @zz_into_scale_right(%a: !pl.tile<16x2xf8E8M0FNU, scaleright>, %b: !pl.tile<16x2xf8E8M0FNU, mat, layout = zz>) {
  // expected-error @+1 {{needs its src in layout NN, not ZZ}}
  pl.move %a, %b[]
  func.return
}

// -----

func.func @half_into_scale_left(%a: !pl.tile<16x16xf16, scaleleft>, %b: !pl.tile<16x16xf16, mat>) {
  // expected-error @+1 {{use one of f8E8M0FNU}}
  pl.move %a, %b[]
  func.return
}

// -----

func.func @bias_of_many_rows(%a: !pl.tile<1x16xf32, bias>, %b: !pl.tile<16x16xf16, mat>) {
  // expected-error @+1 {{to Bias needs a source of one row, not 16}}
  pl.move %a, %b[]
  func.return
}

// -----

func.func @half_bias(%a: !pl.tile<1x32xf16, bias>, %b: !pl.tile<1x32xf16, mat>) {
  // expected-error @+1 {{use one of f32}}
  pl.move %a, %b[]
  func.return
}

// -----

func.func @float_scaling(%a: !pl.tile<1x32xf32, scaling>, %b: !pl.tile<1x32xf32, mat>) {
  // expected-error @+1 {{use one of i64, ui64}}
  pl.move %a, %b[]
  func.return
}

// -----

func.func @short_scaling(%a: !pl.tile<1x8xi64, scaling>, %b: !pl.tile<1x8xi64, mat>) {
  // expected-error @+1 {{a multiple of 128 bytes, not 64}}
  pl.move %a, %b[]
  func.return
}

// -----

// expected-error @+1 {{a Mat tile of f16 has layout NZ or ZN, not ND}}
func.func private @nd_half_mat(!pl.tile<16x16xf16, mat, layout = nd>)

// -----

// expected-error @+1 {{has fractal 1024, not 512}}
func.func private @acc_fractal(!pl.tile<16x16xf32, acc, fractal = 512>)

// -----

// expected-error @+1 {{compact is 0 or 1 in Left}}
func.func private @spare_row_in_left(!pl.tile<16x16xf16, left, compact = 2>)

// -----

func.func @fill_of_left(%t: !pl.tile<16x16xf32, left>, %zero: f32) {
  // expected-error @+1 {{takes a Mat tile, not one in Left}}
  pl.expands_mat %t, %zero
  func.return
}

// -----

func.func @fill_with_another_type(%t: !pl.tile<16x16xf32, mat>, %zero: i32) {
  // expected-error @+1 {{needs f32 for its value, but got i32}}
  pl.expands_mat %t, %zero
  func.return
}

// -----

func.func @three_axes_into_vec(%t: !pl.tile<16x16xf16, vec>, %x: !pl.tensor<4x4x16xf16>, %n: i64) {
  %c0 = arith.constant 0 : i64
  // expected-error @+1 {{but only pl.load into a Mat tile takes three axes}}
  pl.load %t, %x[%n, %c0, %n] order([0, 1, 2])
  func.return
}

// -----

func.func @three_axes_shuffled(%t: !pl.tile<16x16xf16, mat>, %x: !pl.tensor<4x4x16xf16>, %n: i64) {
  %c0 = arith.constant 0 : i64
  // expected-error @+1 {{give three distinct axes that ascend to the last one, 2}}
  pl.load %t, %x[%c0, %c0, %n] order([1, 0, 2])
  func.return
}

// -----

func.func @three_axes_descending_into_nz(%t: !pl.tile<16x16xf16, mat>, %x: !pl.tensor<4x4x16xf16>, %n: i64) {
  %c0 = arith.constant 0 : i64
  // expected-error @+1 {{needs a tile of layout ZN and an ND tensor}}
  pl.load %t, %x[%n, %c0, %n] order([2, 1, 0])
  func.return
}

// -----

func.func @three_axes_retyped(%t: !pl.tile<16x16xf16, mat>, %x: !pl.tensor<4x4x16xbf16>, %n: i64) {
  %c0 = arith.constant 0 : i64
  // expected-error @+1 {{needs one dtype of 8, 16 or 32 bits}}
  pl.load %t, %x[%n, %c0, %n] order([0, 1, 2])
  func.return
}

// -----

func.func @offset_on_the_folded_axis(%t: !pl.tile<16x16xf16, mat>, %x: !pl.tensor<4x4x16xf16>, %n: i64) {
  // expected-error @+1 {{folds all of axis 1, so its offset there must be the constant 0}}
  pl.load %t, %x[%n, %n, %n] order([0, 1, 2])
  func.return
}

// -----

func.func @too_many_folded_rows(%t: !pl.tile<65536x1xi8, mat>, %x: !pl.tensor<4x4x16xi8>, %n: i64) {
  %c0 = arith.constant 0 : i64
  // expected-error @+1 {{folds 65536 rows into its tile, but at most 65535 fit}}
  pl.load %t, %x[%n, %c0, %n] order([0, 1, 2])
  func.return
}

// -----

func.func @three_axes_of_a_strided_view(%t: !pl.tile<16x16xf16, mat>, %p: !pl.ptr<f16>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %x = pl.make_tensor %p[][%n, %n, %n] : !pl.tensor<4x4x16xf16>
  // expected-error @+1 {{needs the constant 1 as the tensor's last stride}}
  pl.load %t, %x[%n, %c0, %n] order([0, 1, 2])
  func.return
}
