// RUN: pypto-opt %s --check-upgrade | filecheck %s

// docs:begin
// CHECK-LABEL: @markers() attributes {pypto.clients = ["check.undefined"]}
// CHECK:      check.outputs []
// CHECK-NEXT: pl.make_tile
// CHECK-NEXT: pl.neg %tile, %tile {pypto.clients = ["check.extents", "check.races"]}
// CHECK-NEXT: pl.sync_all {{.*}} {pypto.clients = ["check.races"]}
// CHECK-NEXT: }
pl.kernel @markers() {
  pl.section vector {
    check.outputs []
    %tile = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
    check.extent
    check.access
    pl.neg %tile, %tile
    check.before
    pl.sync_all core_type(aiv_only)
    check.after
    check.finish
  }
}
// docs:end

// CHECK-LABEL: pl.vector_function @copy(%tile: !pl.tile<1x64xf32, vec>, %at: i64) {
// CHECK-NEXT:    %x = vf.load_align %tile, %at :
// CHECK-NEXT:    %last = scf.for %i = %at to %at step %at iter_args(%old = %x) -> (!vf.reg<f32>) :
// CHECK-NEXT:      scf.yield %old :
// CHECK-NEXT:    }
// CHECK-NEXT:    vf.store_align %tile, %at, %last{{$}}
// CHECK-NEXT:  }
pl.vector_function @copy(%tile: !pl.tile<1x64xf32, vec>, %at: i64, %none: !check.shadow) {
  %shadow = check.follow [%none, %none] : !check.shadow
  // An op that touches no memory does not part a `check.follow` from its subject.
  check.use %none role(index) label("vf.load_align")
  %x = vf.load_align %tile, %at : !vf.reg<f32>
  %last, %its = scf.for %i = %at to %at step %at iter_args(%old = %x, %was = %shadow) -> (!vf.reg<f32>, !check.shadow) : i64 {
    %kept = check.carry [%was] : !check.shadow
    scf.yield %old, %kept : !vf.reg<f32>, !check.shadow
  }
  check.follow [%none, %none, %its]
  vf.store_align %tile, %at, %last {pypto.clients = ["check.undefined"]}
}
