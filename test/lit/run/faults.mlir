// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: %arrays "x=int64([7, 8])"
// RUN: not pypto-run %s --kernel divide x.npy 0 2>&1 | filecheck %s --check-prefix=ZERO
// RUN: pypto-run %s --kernel divide x.npy -2 --print | filecheck %s --check-prefix=FLOOR
// RUN: pypto-run %s --kernel read x.npy 2 --print 2>&1 | filecheck %s --check-prefix=PAST
// RUN: not pypto-run %s --kernel sweep 65536 0 2>&1 | filecheck %s --check-prefix=BOUND
// RUN: not pypto-run %s --kernel sweep 1 65536 2>&1 | filecheck %s --check-prefix=WILD

// The launch that faults leaves the file as it was.
// FLOOR: x.npy = [-4, 8]
pl.kernel @divide(%x: !pl.tensor<2xi64>, %by: i64) {
  %c0 = arith.constant 0 : i64
  %first = pl.getval %x[%c0] : i64
  pl.setval %x[%c0], %by
  // ZERO: faults.mlir:16:3: error: integer division by zero
  %quotient = pl.floordiv %first, %by : i64
  pl.setval %x[%c0], %quotient
}

pl.kernel @read(%x: !pl.tensor<2xi64>, %index: i64) {
  %c0 = arith.constant 0 : i64
  // PAST: faults.mlir:23:3: warning:
  %value = pl.getval %x[%index] : i64
  // PAST: x.npy = [0, 8]
  pl.setval %x[%c0], %value
}

pl.vector_function @load_often(%t: !pl.tile<1x64xf32, vec>, %trips: i64, %offset: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // BOUND: faults.mlir:32:3: error: pl.range has stop 65536
  pl.for %i = %c0 to %trips step %c1 {
    // WILD: faults.mlir:34:5: error:
    %x = vf.load_align %t, %offset : !vf.reg<f32>
  }
}

pl.kernel @sweep(%trips: i64, %offset: i64) {
  %t = pl.make_tile addr(0) : !pl.tile<1x64xf32, vec>
  pl.call @load_often(%t, %trips, %offset)
}
