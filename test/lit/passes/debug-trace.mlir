// RUN: pypto-opt %s --debug-trace | pypto-opt | filecheck %s
// RUN: pypto-opt %s -p debug-trace > %t && pypto-opt %s -p debug-trace,debug-trace | diff %t -

// docs:begin
// CHECK-LABEL: @square(
// CHECK:      %x = vf.load_align %t, %at {pypto.clients = ["debug.trace"]}
// CHECK-NEXT: debug.trace [%at, %x, %t] site(0)
// CHECK-NEXT: %y = vf.mul %x, %x
// CHECK-NEXT: debug.trace [%x, %y] site(1)
// CHECK-NEXT: %unused = vf.neg %x
// CHECK-NEXT: vf.store_align %t, %at, %y {pypto.clients = ["debug.trace"]}
// CHECK-NEXT: debug.trace [%at, %y, %t] site(2)
pl.vector_function @square(%t: !pl.tile<1x64xf32, vec>, %at: i64) {
  %x = vf.load_align %t, %at : !vf.reg<f32>
  %y = vf.mul %x, %x : !vf.reg<f32>
  %unused = vf.neg %x : !vf.reg<f32>
  vf.store_align %t, %at, %y
}
// docs:end

// CHECK-LABEL: @control(
pl.kernel @control(%x: !pl.tensor<8xi64>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %t = pl.make_tile addr(0) : !pl.tile<1x64xf32, vec>
  // A call's event comes first, and has the state of its loop.
  // CHECK:      pl.for %i
  // CHECK-NEXT: debug.trace [%i, %n] site({{[0-9]+}}) ahead
  // CHECK-NEXT: pl.call @square
  pl.for %i = %c0 to %n step %c1 {
    pl.call @square(%t, %c0)
  }

  // So does that of a branch on data, if it may skip an assignment.
  %v = pl.cell : !pl.cell<i64>
  %first = pl.getval %x[%c0] : i64
  %is_one = arith.cmpi eq, %first, %c1 : i64
  // CHECK:      debug.trace [%is_one] site({{[0-9]+}}) ahead
  // CHECK-NEXT: scf.if %is_one
  scf.if %is_one {
    pl.set %v, %c1
  }
  %value = pl.get %v : i64

  // An address that no data decides needs no event. A `pl.loop` gets a counter.
  // CHECK:      %place = arith.addi
  // CHECK-NEXT: pl.scope
  // CHECK:      pl.loop
  // CHECK-NEXT: %[[TRIP:.*]] = pl.get
  // CHECK:      pl.setval
  // CHECK-NEXT: debug.trace [{{.*}}%place{{.*}}, %[[TRIP]]]
  %place = arith.addi %n, %c1 : i64
  pl.scope "break" {
    pl.loop {
      pl.setval %x[%place], %value
      pl.exit "break"
    }
  }
}
