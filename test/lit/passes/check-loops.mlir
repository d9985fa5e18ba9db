// RUN: pypto-opt %s --check-loops | filecheck %s
// RUN: pypto-opt %s -p check-loops > %t && pypto-opt %s -p check-loops,check-loops | diff %t -

// docs:begin
// CHECK-LABEL: @nested
// CHECK:      scf.for
// CHECK-NEXT:   check.trip level(0)
// CHECK-NEXT:   scf.for
// CHECK-NEXT:     check.trip level(1)
// CHECK-NEXT:   }
// CHECK-NEXT:   check.leave level(1)
// CHECK-NEXT: }
// CHECK-NEXT: check.leave level(0)
pl.kernel @nested(%start: i64, %stop: i64, %step: i64) {
  scf.for %i = %start to %stop step %step : i64 {
    scf.for %j = %start to %stop step %step : i64 {
    }
  }
}
// docs:end
