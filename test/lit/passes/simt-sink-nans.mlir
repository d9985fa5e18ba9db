// RUN: pypto-opt %s --simt-sink-nans | filecheck %s

// docs:begin
// CHECK-LABEL: @running_sum
// CHECK:       %[[ZERO:.*]] = arith.constant -0.0
// CHECK-NEXT:  %[[SAME:.*]] = arith.addf %total, %[[ZERO]]
// CHECK-NEXT:  simt.store %out[%i], %[[SAME]]
simt.func @running_sum(%out: !pl.tensor<1xf32>, %i: i64, %x: f32) max_threads(32) {
  %one = arith.constant 1.0 : f32
  %total = scf.while (%sum = %one) : (f32) -> f32 {
    %more = arith.cmpf olt, %sum, %x : f32
    scf.condition(%more) %sum : f32
  } do {
  ^bb0(%old: f32):
    %new = arith.addf %old, %one : f32
    scf.yield %new : f32
  }
  simt.store %out[%i], %total
}
// docs:end

// After no trip, the argument's own NaN must come out.
// CHECK-LABEL: @starts_from_an_argument
// CHECK:       simt.store %out[%i], %total
simt.func @starts_from_an_argument(%out: !pl.tensor<1xf32>, %i: i64, %x: f32) max_threads(32) {
  %total = scf.while (%sum = %x) : (f32) -> f32 {
    %more = arith.cmpf olt, %sum, %x : f32
    scf.condition(%more) %sum : f32
  } do {
  ^bb0(%old: f32):
    %new = arith.addf %old, %x : f32
    scf.yield %new : f32
  }
  simt.store %out[%i], %total
}
