// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @registers(
pl.vector_function @registers() {
  // CHECK: %b32 = vf.get_mask_spr width(b32) : !vf.mask<b32>
  %b32 = vf.get_mask_spr width(b32) : !vf.mask<b32>
  // CHECK: %bits = vf.get_mask_spr width(b16) : vector<256xi1>
  %bits = vf.get_mask_spr width(b16) : vector<256xi1>
  // CHECK: vf.clear_spr
  vf.clear_spr
}

// CHECK-LABEL: @state(
pl.kernel @state(%n: i64) {
  // CHECK: %field = pl.get_ctrl start(0) end(63) : i64
  %field = pl.get_ctrl start(0) end(63) : i64
  // CHECK: pl.set_ctrl %n start(59) end(60)
  pl.set_ctrl %n start(59) end(60)
  // CHECK: %bytes = pl.get_spr : i64
  %bytes = pl.get_spr : i64
  // CHECK: pl.set_vec_mask %n, %bytes
  pl.set_vec_mask %n, %bytes
  // CHECK: pl.set_mask_mode count
  pl.set_mask_mode count
  // CHECK: pl.set_mask_mode
  pl.set_mask_mode
}
