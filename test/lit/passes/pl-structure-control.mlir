// RUN: pypto-opt %s --pl-structure-control | filecheck %s

// CHECK-LABEL: @constant_bounds_need_no_check(
// CHECK-NOT: pl.check_range
// CHECK: scf.for %i = %c0 to %c8 step %c1
pl.kernel @constant_bounds_need_no_check(%n: i64) {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %c1 = arith.constant 1 : i64
  pl.for %i = %c0 to %c8 step %c1 {
    pl.check_index %i, %n
  }
}

// docs:begin
// CHECK-LABEL: @continue_keeps_the_counted_loop(
// CHECK: pl.check_range %c0, %n, %c1
// CHECK-NEXT: scf.for
// CHECK-NEXT: %continue = pl.cell : !pl.cell<i1>
// CHECK-NEXT: scf.if %flag {
// CHECK: pl.set %continue
// CHECK: [[LEFT:%\w+]] = pl.get %continue
// CHECK: [[STAYED:%\w+]] = arith.xori [[LEFT]]
// CHECK-NEXT: scf.if [[STAYED]] {
// CHECK-NEXT: pl.barrier
pl.kernel @continue_keeps_the_counted_loop(%n: i64, %flag: i1) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  pl.for %i = %c0 to %n step %c1 {
    pl.scope "continue" {
      scf.if %flag {
        pl.exit "continue"
      }
      pl.barrier pipe(all)
    }
  }
}
// docs:end

// CHECK-LABEL: @break_makes_a_while_loop(
// CHECK: %break = pl.cell
// CHECK: scf.while
// CHECK: arith.cmpi slt, %{{\w+}}, %n
// CHECK-NEXT: pl.get %break
// CHECK: scf.condition
// CHECK: pl.set %break
pl.kernel @break_makes_a_while_loop(%n: i64, %flag: i1) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  pl.scope "break" {
    pl.for %i = %c0 to %n step %c1 {
      scf.if %flag {
        pl.exit "break"
      }
    }
  }
}

// CHECK-LABEL: @scope_without_exit_vanishes(
// CHECK-NEXT: pl.barrier
// CHECK-NEXT: }
pl.kernel @scope_without_exit_vanishes() {
  pl.scope "return" {
    pl.barrier pipe(all)
  }
}
