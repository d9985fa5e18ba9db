// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @sum_of_bf16(%bf16: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.reduce_sum' does not take bf16}}
  %r = vf.reduce_sum %bf16 : !vf.reg<bf16>
  func.return
}

// -----

func.func @sum_not_widened(%i16: !vf.reg<i16>) {
  // expected-error @+1 {{needs !vf.reg<i32> for its result, but got !vf.reg<i16>}}
  %r = vf.reduce_sum %i16 : !vf.reg<i16>
  func.return
}

// -----

func.func @blocks_of_64_bits(%i64: !vf.reg<i64>) {
  // expected-error @+1 {{does not take i64 with datablock; reduce the whole register, or use 16- or 32-bit lanes}}
  %r = vf.reduce_max %i64 datablock : !vf.reg<i64>
  func.return
}

// -----

func.func @mask_of_the_result(%i16: !vf.reg<i16>, %b32: !vf.mask<b32>) {
  // expected-error @+1 {{needs a b16 mask, but got b32}}
  %r = vf.reduce_sum %i16, %b32 : !vf.reg<i32>
  func.return
}

// -----

func.func @pairs_of_integers(%i32: !vf.reg<i32>) {
  // expected-error @+1 {{does not take i32}}
  %r = vf.pair_reduce_sum %i32 : !vf.reg<i32>
  func.return
}

// -----

func.func @reduce_min_of_bf16(%bf16: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.reduce_min' does not take bf16}}
  %r = vf.reduce_min %bf16 : !vf.reg<bf16>
  func.return
}
