// RUN: pypto-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{an NCHW tensor has rank 4, not 2}}
func.func private @planar_rank(!pl.tensor<4x4xf16, nchw>)

// -----

// expected-error @+1 {{NC1HWC0 is a layout of tiles}}
func.func private @blocked_tensor(!pl.tensor<1x1x4x4x16xf16, nc1hwc0>)

// -----

// expected-error @+1 {{NCHW is a layout of tensors}}
func.func private @planar_tile(!pl.tile<1x16x4x4xf16, mat, layout = nchw>)

// -----

// expected-error @+1 {{lives in Mat, not in Vec}}
func.func private @image_in_vec(!pl.tile<1x1x4x4x16xf16, vec, layout = nc1hwc0, compact = 1>)

// -----

// expected-error @+1 {{cannot hold i64}}
func.func private @wide_elements(!pl.tile<1x1x4x4x4xi64, mat, layout = nc1hwc0, compact = 1>)

// -----

// expected-error @+1 {{has the shape [N, C1, H, W, C0] with C0 = 16 for f16, not [1, 1, 4, 4, 8]}}
func.func private @short_runs(!pl.tile<1x1x4x4x8xf16, mat, layout = nc1hwc0, compact = 1>)

// -----

// expected-error @+1 {{has the shape [N, D, C1, H, W, C0]}}
func.func private @volume_without_depth(!pl.tile<1x1x4x4x16xf16, mat, layout = ndc1hwc0, compact = 1>)

// -----

// expected-error @+1 {{and N a multiple of 16, not [1, 1, 8, 16]}}
func.func private @half_a_block(!pl.tile<1x1x8x16xf16, mat, layout = fractal_z, compact = 1>)

// -----

// expected-error @+1 {{and N a multiple of 16, not [1, 3, 3, 24, 16]}}
func.func private @ragged_filters(!pl.tile<1x3x3x24x16xf16, mat, layout = fractal_z, compact = 1>)

// -----

// expected-error @+1 {{has the shape [C1*Kh*Kw, N/16, 16, C0] with}}
func.func private @unfolded_depth(!pl.tile<1x3x3x16x16xf16, mat, layout = fractal_z_3d, compact = 1>)

// -----

// expected-error @+1 {{cannot have the fixed valid_shape [1, 1, 2, 2, 16]}}
func.func private @fixed_valid_shape(!pl.tile<1x1x4x4x16xf16, mat, valid_shape = [1, 1, 2, 2, 16], layout = nc1hwc0, compact = 1>)

// -----

// expected-error @+1 {{takes no fractal}}
func.func private @fractal(!pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, fractal = 512, compact = 1>)

// -----

// expected-error @+1 {{takes no pad}}
func.func private @padded(!pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, pad = zero, compact = 1>)

// -----

// expected-error @+1 {{is always packed, so compact is 1, not 0}}
func.func private @unpacked(!pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0>)

// -----

// expected-error @+1 {{exceeds the capacity of Mat}}
func.func private @too_large(!pl.tile<1x1x256x256x16xf16, mat, layout = nc1hwc0, compact = 1>)

// -----

func.func @rows_and_columns(%image: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %n: i64) {
  // expected-error @+1 {{has 2 values for a tile of [1, 1, 4, 4, 16]; give one per axis}}
  pl.set_validshape %image[%n, %n]
  func.return
}

// -----

func.func @empty_axis(%image: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %n: i64) {
  %c0 = arith.constant 0 : i64
  // expected-error @+1 {{asks for 0 on axis 2, which is out of range [1, 4]}}
  pl.set_validshape %image[%n, %n, %c0, %n, %n]
  func.return
}

// -----

func.func @plain_load(%image: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %x: !pl.tensor<1x16x4x4xf16, nchw>, %n: i64) {
  // expected-error @+1 {{'pl.load' needs a tile of two axes, not one of layout NC1HWC0}}
  pl.load %image, %x[%n, %n, %n, %n]
  func.return
}

// -----

func.func @view_as_an_image(%mat: !pl.tile<16x16xf16, mat>) {
  // expected-error @+1 {{'pl.reinterpret' needs a tile of two axes}}
  %image = pl.reinterpret %mat : !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>
  func.return
}

// -----

func.func @load_a_matrix(%mat: !pl.tile<16x16xf16, mat>, %x: !pl.tensor<1x16x4x4xf16, nchw>, %n: i64) {
  // expected-error @+1 {{fills an image or filters, not a tile of layout NZ}}
  pl.load_conv %mat, %x[%n, %n, %n, %n]
  func.return
}

// -----

func.func @image_from_a_volume(%image: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %x: !pl.tensor<1x16x1x4x4xf16, ncdhw>, %n: i64) {
  // expected-error @+1 {{needs an NCHW tensor, or an ND one of rank 4}}
  pl.load_conv %image, %x[%n, %n, %n, %n]
  func.return
}

// -----

func.func @other_dtype(%image: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %x: !pl.tensor<1x16x4x4xbf16, nchw>, %n: i64) {
  // expected-error @+1 {{the tile holds f16 and the tensor bf16}}
  pl.load_conv %image, %x[%n, %n, %n, %n]
  func.return
}

// -----

func.func @few_offsets(%image: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %x: !pl.tensor<1x16x4x4xf16, nchw>, %n: i64) {
  // expected-error @+1 {{has 2 offsets for a tensor of rank 4}}
  pl.load_conv %image, %x[%n, %n]
  func.return
}

// -----

func.func @negative_offset(%image: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %x: !pl.tensor<1x16x4x4xf16, nchw>) {
  %n = arith.constant -1 : i64
  // expected-error @+1 {{offsets must be non-negative}}
  pl.load_conv %image, %x[%n, %n, %n, %n]
  func.return
}

// -----

func.func @filters_to_left(%left: !pl.tile<16x16xf16, left>, %filters: !pl.tile<1x1x16x16xf16, mat, layout = fractal_z, compact = 1>) {
  // expected-error @+1 {{cannot copy a tile of layout FRACTAL_Z to Left}}
  pl.move %left, %filters[]
  func.return
}

// -----

func.func @unfold_filters(%dst: !pl.tile<16x16xf16, left>, %src: !pl.tile<1x1x16x16xf16, mat, layout = fractal_z, compact = 1>, %n: i64, %fill: f16) {
  // expected-error @+1 {{reads an image of layout NC1HWC0 or NDC1HWC0, not FRACTAL_Z}}
  pl.img2col %dst, %src, %n, %n, %fill[%n, %n, %n, %n] kernel([3, 3]) stride([1, 1]) dilation([1, 1])
  func.return
}

// -----

func.func @unfold_to_right(%dst: !pl.tile<16x16xf16, right>, %src: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %n: i64, %fill: f16) {
  // expected-error @+1 {{writes an NZ tile in Left}}
  pl.img2col %dst, %src, %n, %n, %fill[%n, %n, %n, %n] kernel([3, 3]) stride([1, 1]) dilation([1, 1])
  func.return
}

// -----

func.func @unfold_integers(%dst: !pl.tile<16x16xi16, left>, %src: !pl.tile<1x1x4x4x16xi16, mat, layout = nc1hwc0, compact = 1>, %n: i64, %fill: f16) {
  // expected-error @+1 {{does not take i16}}
  pl.img2col %dst, %src, %n, %n, %fill[%n, %n, %n, %n] kernel([3, 3]) stride([1, 1]) dilation([1, 1])
  func.return
}

// -----

func.func @unfold_to_another_dtype(%dst: !pl.tile<16x16xbf16, left>, %src: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %n: i64, %fill: f16) {
  // expected-error @+1 {{dst holds bf16 and src f16}}
  pl.img2col %dst, %src, %n, %n, %fill[%n, %n, %n, %n] kernel([3, 3]) stride([1, 1]) dilation([1, 1])
  func.return
}

// -----

func.func @wide_fill(%dst: !pl.tile<16x16xf16, left>, %src: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %n: i64, %fill: f32) {
  // expected-error @+1 {{needs f16 for its pad_value, but got f32}}
  pl.img2col %dst, %src, %n, %n, %fill[%n, %n, %n, %n] kernel([3, 3]) stride([1, 1]) dilation([1, 1])
  func.return
}

// -----

func.func @one_side(%dst: !pl.tile<16x16xf16, left>, %src: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %n: i64, %fill: f16) {
  // expected-error @+1 {{takes [top, bottom, left, right] for its padding, not 1 values}}
  pl.img2col %dst, %src, %n, %n, %fill[%n] kernel([3, 3]) stride([1, 1]) dilation([1, 1])
  func.return
}

// -----

func.func @long_stride(%dst: !pl.tile<16x16xf16, left>, %src: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %n: i64, %fill: f16) {
  // expected-error @+1 {{has 64 in its stride, which is out of range [1, 63]}}
  pl.img2col %dst, %src, %n, %n, %fill[%n, %n, %n, %n] kernel([3, 3]) stride([64, 1]) dilation([1, 1])
  func.return
}

// -----

func.func @negative_position(%dst: !pl.tile<16x16xf16, left>, %src: !pl.tile<1x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>, %n: i64, %fill: f16) {
  %back = arith.constant -1 : i64
  // expected-error @+1 {{has pos_k -1, but it must be non-negative}}
  pl.img2col %dst, %src, %n, %back, %fill[%n, %n, %n, %n] kernel([3, 3]) stride([1, 1]) dilation([1, 1])
  func.return
}

// -----

pl.kernel @two_images(%n: i64, %fill: f16) {
  %dst = pl.make_tile addr(0) : !pl.tile<16x16xf16, left>
  %src = pl.make_tile addr(0) : !pl.tile<2x1x4x4x16xf16, mat, layout = nc1hwc0, compact = 1>
  pl.section cube {
    // expected-error @+1 {{takes one image at one depth, not a tile of [2, 1, 4, 4, 16]}}
    pl.img2col %dst, %src, %n, %n, %fill[%n, %n, %n, %n] kernel([3, 3]) stride([1, 1]) dilation([1, 1])
  }
}

// -----

func.func @pixels_from_vec(%vec: !pl.tile<16x16xf16, vec>, %y: !pl.tensor<1x16x4x4xf16, nchw>, %n: i64) {
  // expected-error @+1 {{to an NCHW tensor takes an Acc tile, not one in Vec}}
  pl.store %vec, %y[%n, %n, %n, %n]
  func.return
}

// -----

func.func @pixels_in_tiles(%acc: !pl.tile<16x16xf32, acc>, %y: !pl.tensor<1x16x4x4xf16, nchw>, %n: i64) {
  // expected-error @+1 {{to an NCHW tensor is not supported; use pl.store}}
  pl.store_tile %acc, %y[%n, %n, %n, %n]
  func.return
}

// -----

func.func @pixels_with_order(%acc: !pl.tile<16x16xf32, acc>, %y: !pl.tensor<1x16x4x4xf16, nchw>, %n: i64) {
  // expected-error @+1 {{to an NCHW tensor takes no order}}
  pl.store %acc, %y[%n, %n, %n, %n] order([2, 3])
  func.return
}

// -----

func.func @pixels_with_atomic(%acc: !pl.tile<16x16xf32, acc>, %y: !pl.tensor<1x16x4x4xf16, nchw>, %n: i64) {
  // expected-error @+1 {{to an NCHW tensor takes no atomic}}
  pl.store %acc, %y[%n, %n, %n, %n] atomic
  func.return
}

// -----

func.func @pixels_with_relu(%acc: !pl.tile<16x16xf32, acc>, %y: !pl.tensor<1x16x4x4xf16, nchw>, %n: i64) {
  // expected-error @+1 {{to an NCHW tensor takes no relu_pre_mode}}
  pl.store %acc, %y[%n, %n, %n, %n] relu
  func.return
}

// -----

func.func @pixels_with_phase(%acc: !pl.tile<16x16xf32, acc>, %y: !pl.tensor<1x16x4x4xf16, nchw>, %n: i64) {
  // expected-error @+1 {{to an NCHW tensor takes no phase}}
  pl.store %acc, %y[%n, %n, %n, %n] phase(final)
  func.return
}
