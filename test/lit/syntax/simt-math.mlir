// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @thread(
simt.func @thread(%x: f32, %n: i32) max_threads(32) {
  // CHECK: %half = simt.cast %x : f16
  %half = simt.cast %x mode(cast_none) : f16
  // CHECK: %bin = simt.cast %x mode(cast_floor) unsigned : i32
  %bin = simt.cast %x mode(cast_floor) unsigned : i32
  // CHECK: %bits = simt.bitcast %half : i16
  %bits = simt.bitcast %half : i16
  // CHECK: %scaled = simt.math [%x, %n] function(ldexp) : f32
  %scaled = simt.math [%x, %n] function(ldexp) : f32
  // CHECK: %product = simt.bits [%n, %bin] function(mul_i32_to_i64) unsigned : i64
  %product = simt.bits [%n, %bin] function(mul_i32_to_i64) unsigned : i64
}

// CHECK-LABEL: @warp(
simt.func @warp(%x: f32) max_threads(32) vectorized {
  %lane = simt.lane_id : vector<32xi32>
  // CHECK: %y = simt.cast %lane : vector<32xf32>
  %y = simt.cast %lane : vector<32xf32>
  // CHECK: %power = simt.math [%x, %y] function(pow) : vector<32xf32>
  %power = simt.math [%x, %y] function(pow) : vector<32xf32>
}
