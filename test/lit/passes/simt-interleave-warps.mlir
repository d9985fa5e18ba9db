// RUN: pypto-opt %s --simt-predicate --simt-vectorize --simt-interleave-warps | filecheck %s

// docs:begin
// CHECK-LABEL: @grid_stride
// CHECK:       scf.while
// CHECK:         scf.while
// CHECK:           arith.constant 8 : i64
// CHECK:           simt.store
// CHECK:       } do {
// CHECK-NEXT:  ^bb
// CHECK-NEXT:    simt.pause
simt.func @grid_stride(%out: !pl.tensor<65536xi64>, %first: i64, %n: i64, %step: i64) max_threads(64) {
  %end = scf.while (%base = %first) : (i64) -> i64 {
    %at = simt.ramp %base stride(1) : i64
    %more = arith.cmpi slt, %at, %n : i64
    scf.condition(%more) %base : i64
  } do {
  ^bb0(%old: i64):
    %i = simt.ramp %old stride(1) : i64
    simt.store %out[%i], %n
    %next = arith.addi %old, %step : i64
    scf.yield %next : i64
  }
}
// docs:end

// The order of the warps would show in the rounding of the sum.
// CHECK-LABEL: @sum_of_floats
// CHECK-NOT:   simt.pause
simt.func @sum_of_floats(%out: !pl.tensor<65536xf32>, %x: f32, %n: i64, %step: i64) max_threads(64) {
  %end = scf.while (%base = %n) : (i64) -> i64 {
    %at = simt.ramp %base stride(1) : i64
    %more = arith.cmpi slt, %at, %n : i64
    scf.condition(%more) %base : i64
  } do {
  ^bb0(%old: i64):
    %i = simt.ramp %old stride(1) : i64
    simt.store %out[%i], %x
    %next = arith.addi %old, %step : i64
    scf.yield %next : i64
  }
  %unused = simt.atomic %out[%n], %x kind(add) : f32
}
