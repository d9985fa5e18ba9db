// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @mask_into_bytes(%p: !vf.ptr<ui8>, %n: i64, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{needs a tile of 16- or 32-bit elements, but got ui8}}
  vf.store_mask_unalign %p, %n, %b8
  func.return
}

// -----

func.func @load_unalign_at_a_float_offset(%t: !vf.ptr<f32>, %s: f32) {
  // expected-error @+1 {{operand 'offset'}}
  %r = vf.load_unalign %t, %s : !vf.reg<f32>
  func.return
}

// -----

func.func @store_unalign_with_a_float_count(%t: !vf.ptr<f32>, %n: i64, %f32: !vf.reg<f32>, %s: f32) {
  // expected-error @+1 {{operand 'count'}}
  vf.store_unalign %t, %n, %f32, %s
  func.return
}
