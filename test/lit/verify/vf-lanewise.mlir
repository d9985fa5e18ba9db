// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @add_of_fp8(%f8: !vf.reg<f8E5M2>) {
  // expected-error @+1 {{'vf.add' does not take f8E5M2 (pl.DT_FP8E5M2); use one of i8, ui8}}
  %r = vf.add %f8, %f8 : !vf.reg<f8E5M2>
  func.return
}

// -----

func.func @abs_of_unsigned(%u8: !vf.reg<ui8>) {
  // expected-error @+1 {{'vf.abs' does not take ui8 (pl.DT_UINT8); use one of i8, i16, i32, i64, f16, f32}}
  %r = vf.abs %u8 : !vf.reg<ui8>
  func.return
}

// -----

func.func @not_of_bf16(%bf16: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.not' does not take bf16}}
  %r = vf.not %bf16 : !vf.reg<bf16>
  func.return
}

// -----

func.func @mixed_dtypes(%u16: !vf.reg<ui16>, %i16: !vf.reg<i16>) {
  // expected-error @+1 {{'vf.and' needs registers of one dtype, but got ui16 and i16; convert or bit_cast one of them}}
  %r = vf.and %u16, %i16 : !vf.reg<ui16>
  func.return
}

// -----

func.func @merging_xor(%u8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{'vf.xor' does not support MERGING}}
  %r = vf.xor %u8, %u8, %b8 merge(%u8) : !vf.reg<ui8>
  func.return
}

// -----

func.func @merge_of_other_dtype(%f32: !vf.reg<f32>, %b32: !vf.mask<b32>, %u32: !vf.reg<ui32>) {
  // expected-error @+1 {{needs registers of one dtype, but got f32 and ui32}}
  %r = vf.add %f32, %f32, %b32 merge(%u32) : !vf.reg<f32>
  func.return
}

// -----

func.func @scalar_for_register(%u8: !vf.reg<ui8>, %n: i64) {
  // expected-error @+1 {{'vf.or' is malformed}}
  %r = vf.or %u8, %n : !vf.reg<ui8>
  func.return
}

// -----

func.func @shift_of_floats(%f32: !vf.reg<f32>, %n: i64) {
  // expected-error @+1 {{'vf.shift_left' does not take f32}}
  %r = vf.shift_left %f32, %n : !vf.reg<f32>
  func.return
}

// -----

func.func @unsigned_shift_counts(%u16: !vf.reg<ui16>) {
  // expected-error @+1 {{the signed register !vf.reg<i16> as its shift count, but got !vf.reg<ui16>}}
  %r = vf.shift_right %u16, %u16 : !vf.reg<ui16>
  func.return
}

// -----

func.func @wider_shift_counts(%u16: !vf.reg<ui16>, %i32: !vf.reg<i32>) {
  // expected-error @+1 {{the signed register !vf.reg<i16> as its shift count, but got !vf.reg<i32>}}
  %r = vf.shift_right %u16, %i32 : !vf.reg<ui16>
  func.return
}

// -----

func.func @negative_shift(%u8: !vf.reg<ui8>) {
  %cm1 = arith.constant -1 : i64
  // expected-error @+1 {{has the negative shift count -1; use 0 or more}}
  %r = vf.shift_left %u8, %cm1 : !vf.reg<ui8>
  func.return
}

// -----

func.func @full_from_other_scalar(%n: i64) {
  // expected-error @+1 {{'vf.full' needs f32 for its scalar, but got i64}}
  %r = vf.full %n : !vf.reg<f32>
  func.return
}

// -----

func.func @full_of_fp8_scalar(%real: f32) {
  // expected-error @+1 {{'vf.full' does not take f8E5M2}}
  %r = vf.full %real : !vf.reg<f8E5M2>
  func.return
}

// -----

func.func @compare_of_fp8(%f8: !vf.reg<f8E5M2>) {
  // expected-error @+1 {{'vf.lt' does not take f8E5M2}}
  %r = vf.lt %f8, %f8 : !vf.mask<b8>
  func.return
}

// -----

func.func @compare_across_dtypes(%f32: !vf.reg<f32>, %u32: !vf.reg<ui32>) {
  // expected-error @+1 {{'vf.eq' needs registers of one dtype, but got f32 and ui32}}
  %r = vf.eq %f32, %u32 : !vf.mask<b32>
  func.return
}

// -----

func.func @select_across_dtypes(%f32: !vf.reg<f32>, %u32: !vf.reg<ui32>, %b32: !vf.mask<b32>) {
  // expected-error @+1 {{'vf.select' needs registers of one dtype}}
  %r = vf.select %f32, %u32, %b32 : !vf.reg<f32>
  func.return
}

// -----

func.func @select_to_other_dtype(%f32: !vf.reg<f32>, %b32: !vf.mask<b32>) {
  // expected-error @+1 {{'vf.select' needs registers of one dtype}}
  %r = vf.select %f32, %f32, %b32 : !vf.reg<ui32>
  func.return
}

// -----

pl.kernel @register_op_in_kernel(%real: f32) {
  // expected-error @+1 {{'vf.full' can only be used inside @pl.vector_function}}
  %r = vf.full %real : !vf.reg<f32>
}

// -----

// expected-error @+1 {{a register cannot hold f64; use one of i8}}
func.func private @register_of_f64(!vf.reg<f64>)

// -----

func.func @ne_of_two_dtypes(%f32: !vf.reg<f32>, %i32: !vf.reg<i32>) {
  // expected-error @+1 {{'vf.ne' needs registers of one dtype, but got f32 and i32}}
  %r = vf.ne %f32, %i32 : !vf.mask<b32>
  func.return
}

// -----

func.func @le_of_two_dtypes(%f32: !vf.reg<f32>, %i32: !vf.reg<i32>) {
  // expected-error @+1 {{'vf.le' needs registers of one dtype, but got f32 and i32}}
  %r = vf.le %f32, %i32 : !vf.mask<b32>
  func.return
}

// -----

func.func @gt_of_two_dtypes(%f32: !vf.reg<f32>, %i32: !vf.reg<i32>) {
  // expected-error @+1 {{'vf.gt' needs registers of one dtype, but got f32 and i32}}
  %r = vf.gt %f32, %i32 : !vf.mask<b32>
  func.return
}

// -----

func.func @ge_of_two_dtypes(%f32: !vf.reg<f32>, %i32: !vf.reg<i32>) {
  // expected-error @+1 {{'vf.ge' needs registers of one dtype, but got f32 and i32}}
  %r = vf.ge %f32, %i32 : !vf.mask<b32>
  func.return
}
