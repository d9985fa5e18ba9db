// RUN: pypto-opt %s --canonicalize --licm -p cse,dce --verify-roundtrip | filecheck %s
// RUN: pypto-opt %s --host-pipeline=check --canonicalize --cse --verify-roundtrip \
// RUN:   | filecheck %s --check-prefix=LOWERED

// CHECK-LABEL: pl.kernel @k
// CHECK-NOT: arith.subi
// CHECK: %[[SQUARE:.*]] = arith.muli %n, %n
// CHECK-NEXT: scf.for %i
// CHECK-NEXT: pl.setval %x[%i], %[[SQUARE]]
// CHECK-NEXT: pl.setval %x[%n], %[[SQUARE]]
// LOWERED: llvm.func @pypto.kernel.k(
pl.kernel @k(%x: !pl.tensor<?xi64>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %unused = arith.subi %n, %c1 : i64
  scf.for %i = %c0 to %n step %c1 : i64 {
    %same = arith.addi %n, %c0 : i64
    %square = arith.muli %same, %n : i64
    %again = arith.muli %n, %n : i64
    pl.setval %x[%i], %square
    pl.setval %x[%n], %again
  }
}
