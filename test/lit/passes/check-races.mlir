// RUN: pypto-opt %s --check-races | filecheck %s

!tensor = !pl.tensor<16x16xf32>

// CHECK-LABEL: @vector
// CHECK:      pl.section
// CHECK-NEXT:   check.outputs [%y, %z]
// CHECK:        check.access
// CHECK-NEXT:   pl.load
// CHECK-NEXT:   check.before
// CHECK-NEXT:   pl.barrier
// CHECK-NEXT:   arith.select
// CHECK-NEXT:   check.access
// CHECK-NEXT:   pl.store
// CHECK-NEXT:   pl.wait_cross_core
// CHECK-NEXT:   check.after
// CHECK-NEXT:   check.before
// CHECK-NEXT:   pl.sync_all
// CHECK-NEXT:   check.after
// CHECK-NEXT:   check.finish
pl.kernel @vector(%x: !tensor, %y: !tensor, %z: !tensor, %n: i64, %c: i1) {
  pl.section vector {
    %tile = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
    pl.load %tile, %x[%n, %n]
    pl.barrier pipe(all)
    %either = arith.select %c, %y, %z : !tensor
    pl.store %tile, %either[%n, %n]
    pl.wait_cross_core %n pipe(v) sync_mode(inter_block)
    pl.sync_all core_type(aiv_only)
  }
}

// Once one op has a phase, all that use Acc are followed.
// CHECK-LABEL: @phases
// CHECK-COUNT-2: check.after
// CHECK-NEXT:    check.finish
pl.kernel @phases(%y: !tensor, %n: i64) {
  pl.section cube {
    %acc = pl.make_tile addr(0) : !pl.tile<16x16xf32, acc>
    pl.store %acc, %y[%n, %n]
    pl.store %acc, %y[%n, %n] phase(final)
  }
}
