// RUN: pypto-opt %s --simt-resolve-containers | filecheck %s

!row = !pl.tensor<64xf32>

// docs:begin
// CHECK-LABEL: @either
// CHECK-DAG:   %[[A:.*]] = arith.constant 0 : i32
// CHECK-DAG:   %[[B:.*]] = arith.constant 1 : i32
// CHECK:       %chosen = arith.select %first, %[[A]], %[[B]] : i32
// CHECK:       %[[IS_A:.*]] = arith.cmpi eq, %chosen
// CHECK-NEXT:  scf.if %[[IS_A]] {
// CHECK-NEXT:    simt.store %a[%i], %value
// CHECK-NEXT:  } else {
// CHECK-NEXT:    simt.store %b[%i], %value
simt.func @either(%a: !row, %b: !row, %first: i1, %i: i64, %value: f32) max_threads(32) {
  %chosen = arith.select %first, %a, %b : !row
  simt.store %chosen[%i], %value
}
// docs:end

// The third tensor never reaches the load.
// CHECK-LABEL: @ping_pong
// CHECK:       scf.for {{.*}} -> (i32, i32)
// CHECK:         simt.load %a[
// CHECK:         simt.load %b[
// CHECK-NOT:     simt.load
// CHECK:         simt.store %c[
simt.func @ping_pong(%a: !row, %b: !row, %c: !row, %n: i64) max_threads(32) {
  %x, %y = scf.for %i = %n to %n step %n iter_args(%from = %a, %to = %b) -> (!row, !row) : i64 {
    %value = simt.load %from[%i] : f32
    simt.store %c[%i], %value
    scf.yield %to, %from : !row, !row
  }
}
