// RUN: pypto-opt %s --simt-vectorize | filecheck %s

// docs:begin
// CHECK-LABEL: @scale({{.*}}) max_threads(32) vectorized
// CHECK-NEXT:  %i = simt.ramp %first stride(1) : vector<32xi64>
// CHECK-NEXT:  %factor = simt.load %x[%first] : f32
// CHECK-NEXT:  %value = simt.load %x[%i] : vector<32xf32>
// CHECK-NEXT:  %[[FACTORS:.*]] = vector.broadcast %factor
// CHECK-NEXT:  %product = arith.mulf %value, %[[FACTORS]] : vector<32xf32>
// CHECK-NEXT:  %total = simt.reduce %product kind(add) : f32
simt.func @scale(%x: !pl.tensor<64xf32>, %first: i64) max_threads(32) {
  %i = simt.ramp %first stride(1) : i64
  %factor = simt.load %x[%first] : f32
  %value = simt.load %x[%i] : f32
  %product = arith.mulf %value, %factor : f32
  %total = simt.reduce %product kind(add) : f32
  simt.store %x[%first], %total
}
// docs:end

// CHECK-LABEL: @one_arm_varies
// CHECK:       scf.if %flag -> (vector<32xi64>) {
// CHECK:       } else {
// CHECK-NEXT:    vector.broadcast %n
simt.func @one_arm_varies(%flag: i1, %n: i64) max_threads(32) {
  %either = scf.if %flag -> (i64) {
    %i = simt.ramp %n stride(1) : i64
    scf.yield %i : i64
  } else {
    scf.yield %n : i64
  }
}
