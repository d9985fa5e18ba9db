// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @mask_into_bytes(%p: !vf.ptr<ui8>, %n: i64, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{needs a tile of 16- or 32-bit elements, but got ui8}}
  vf.store_mask_unalign %p, %n, %b8
  func.return
}
