// RUN: pypto-opt %s --pl-promote-cells | filecheck %s

// CHECK-LABEL: @straight_line(
// CHECK-NEXT: [[ZERO:%\w+]] = arith.constant 0 : i64
// CHECK-NEXT: pl.check_index [[ZERO]], %n
pl.kernel @straight_line(%n: i64) {
  %v = pl.cell : !pl.cell<i64>
  %before = pl.get %v : i64
  pl.set %v, %n
  %after = pl.get %v : i64
  pl.check_index %before, %after
}

// CHECK-LABEL: @set_in_one_arm(
// CHECK: [[R:%\w+]] = scf.if %flag -> (i64) {
// CHECK-NEXT: scf.yield %n
// CHECK-NEXT: } else {
// CHECK-NEXT: scf.yield %c1
// CHECK: pl.check_index [[R]], %n
pl.kernel @set_in_one_arm(%flag: i1, %n: i64) {
  %c1 = arith.constant 1 : i64
  %v = pl.cell : !pl.cell<i64>
  pl.set %v, %c1
  scf.if %flag {
    pl.set %v, %n
  }
  %r = pl.get %v : i64
  pl.check_index %r, %n
}

// docs:begin
// CHECK-LABEL: @carried_by_a_loop(
// CHECK: iter_args([[OLD:%\w+]] = %c1) -> (i64)
// CHECK-NEXT: %new = arith.addi [[OLD]], %i
// CHECK-NEXT: scf.yield %new
pl.kernel @carried_by_a_loop(%n: i64) {
  %c1 = arith.constant 1 : i64
  %c0 = arith.constant 0 : i64
  %v = pl.cell : !pl.cell<i64>
  pl.set %v, %c1
  scf.for %i = %c0 to %n step %c1 : i64 {
    %old = pl.get %v : i64
    %new = arith.addi %old, %i : i64
    pl.set %v, %new
  }
}
// docs:end

// CHECK-LABEL: @only_read_in_a_loop_is_not_carried(
// CHECK-NOT: iter_args
// CHECK: pl.check_index %i, %n
pl.kernel @only_read_in_a_loop_is_not_carried(%n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %v = pl.cell : !pl.cell<i64>
  pl.set %v, %n
  scf.for %i = %c0 to %n step %c1 : i64 {
    %r = pl.get %v : i64
    pl.check_index %i, %r
  }
}

// `arith` has no constants of a type with a sign.
// CHECK-LABEL: @unsigned_content(
// CHECK-NEXT: pl.zero : ui8
pl.kernel @unsigned_content() {
  %v = pl.cell : !pl.cell<ui8>
}
