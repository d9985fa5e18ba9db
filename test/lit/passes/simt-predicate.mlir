// RUN: pypto-opt %s --simt-predicate | filecheck %s

// docs:begin
// CHECK-LABEL: @guarded_load
// CHECK:       %[[TAKEN:.*]] = simt.ballot %inside : i32
// CHECK:       %[[ANY:.*]] = arith.cmpi ne, %[[TAKEN]]
// CHECK-NEXT:  %[[LOADED:.*]] = scf.if %[[ANY]] -> (f32) {
// CHECK-NEXT:    simt.load %x[%i] active(%[[TAKEN]])
// CHECK:       %value = arith.select %inside, %[[LOADED]], %padding
// CHECK-NEXT:  simt.store %x[%i], %value{{$}}
simt.func @guarded_load(%x: !pl.tensor<64xf32>, %n: i64, %padding: f32) max_threads(32) {
  %i = simt.ramp %n stride(-1) : i64
  %inside = arith.cmpi slt, %i, %n : i64
  %value = scf.if %inside -> (f32) {
    %found = simt.load %x[%i] : f32
    scf.yield %found : f32
  } else {
    scf.yield %padding : f32
  }
  simt.store %x[%i], %value
}
// docs:end

// CHECK-LABEL: @uniform
// CHECK-NEXT:  scf.if %flag {
// CHECK-NEXT:    simt.barrier scope(block){{$}}
simt.func @uniform(%flag: i1) max_threads(32) {
  scf.if %flag {
    simt.barrier scope(block)
  }
}

// CHECK-LABEL: @divide
// CHECK:       %[[LANES:.*]] = simt.in_mask
// CHECK-NEXT:  %[[ONE:.*]] = arith.constant 1 : i64
// CHECK-NEXT:  %[[SAFE:.*]] = arith.select %[[LANES]], %i, %[[ONE]]
// CHECK-NEXT:  pl.floordiv %n, %[[SAFE]]
simt.func @divide(%n: i64) max_threads(32) {
  %i = simt.ramp %n stride(1) : i64
  %differs = arith.cmpi ne, %i, %n : i64
  scf.if %differs {
    %quotient = pl.floordiv %n, %i : i64
  }
}

// CHECK-LABEL: @count_up
// CHECK:       scf.while (%k = %n, %[[TESTED:.*]] = %{{.*}}, %[[KEPT:.*]] = %
// CHECK:         %[[STAYING:.*]] = simt.ballot %more active(%[[TESTED]])
// CHECK:           %[[HERE:.*]] = simt.in_mask %[[TESTED]]
// CHECK-NEXT:      arith.select %[[HERE]], %k, %[[KEPT]]
// CHECK:         %[[ANY:.*]] = arith.cmpi ne, %[[STAYING]], %{{[0-9]+}} : i32
// CHECK-NEXT:    scf.condition(%[[ANY]])
simt.func @count_up(%out: !pl.tensor<64xi64>, %n: i64) max_threads(32) {
  %i = simt.ramp %n stride(1) : i64
  %last = scf.while (%k = %n) : (i64) -> i64 {
    %more = arith.cmpi slt, %k, %i : i64
    scf.condition(%more) %k : i64
  } do {
  ^bb0(%old: i64):
    %next = arith.addi %old, %n : i64
    scf.yield %next : i64
  }
  simt.store %out[%i], %last
}
