// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @load_from_mat(%mat: !pl.tile<16x16xf32, mat>, %n: i64) {
  // expected-error @+1 {{reaches only Vec memory, but this tile is in Mat}}
  %r = vf.load_align %mat, %n : !vf.reg<f32>
  func.return
}

// -----

func.func @offset_changes_dtype(%tile: !pl.tile<2x64xf32, vec>, %n: i64) {
  // expected-error @+1 {{needs !vf.ptr<f32> for its result, but got !vf.ptr<f16>}}
  %r = vf.offset %tile, %n : !vf.ptr<f16>
  func.return
}

// -----

func.func @store_under_other_lanes(%tile: !pl.tile<2x64xf32, vec>, %n: i64, %f32: !vf.reg<f32>, %b16: !vf.mask<b16>) {
  // expected-error @+1 {{needs a b32 mask, but got b16}}
  vf.store_align %tile, %n, %f32, %b16
  func.return
}

// -----

func.func @load_from_tensor(%x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{'vf.load_align' is malformed}}
  %r = vf.load_align %x, %n : !vf.reg<f32>
  func.return
}
