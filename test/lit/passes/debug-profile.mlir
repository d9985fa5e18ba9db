// RUN: pypto-opt %s --split-input-file --debug-profile | pypto-opt --split-input-file | filecheck %s
// RUN: pypto-opt %s --split-input-file -p debug-profile > %t
// RUN: pypto-opt %s --split-input-file -p debug-profile,debug-profile | diff %t -

// docs:begin
pl.vector_function @negate(%tile: !pl.tile<1x256xf32, vec>) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %c256 = arith.constant 256 : i64
  scf.for %i = %c0 to %c256 step %c64 : i64 {
    %x = vf.load_align %tile, %i : !vf.reg<f32>
    %y = vf.neg %x : !vf.reg<f32>
    vf.store_align %tile, %i, %y
  }
}
pl.kernel @dry(%x: !pl.tensor<1x256xf32>) {
  pl.section vector {
    %c0 = arith.constant 0 : i64
    %tile = pl.make_tile addr(0) : !pl.tile<1x256xf32, vec>
    pl.load %tile, %x[%c0, %c0]
    pl.barrier pipe(all)
    pl.call @negate(%tile)
  }
}
// docs:end

// CHECK-LABEL: @negate
// CHECK-NEXT:    debug.count site(0)
// CHECK:         scf.for
// CHECK-NEXT:      debug.count site(1)
// CHECK-NOT:       vf.{{load_align|neg|store_align}}
// CHECK:         }
// CHECK-NEXT:    debug.count site(2)
// CHECK-LABEL: @dry
// CHECK-SAME:    debug.site = 3 : i64
// CHECK:         pl.load {{.*}}debug.site = 4 : i64, debug.dry, pypto.clients = ["debug.profile"]
// CHECK-NEXT:    pl.barrier pipe(all) {debug.site = 5 : i64, pypto.clients = ["debug.profile"]}
// CHECK-NEXT:    pl.call {{.*}}{debug.site = 6 : i64, pypto.clients = ["debug.profile"]}

// -----

// The indices of a gather decide its bank conflicts, so everything must really run.

pl.vector_function @look_up(%tile: !pl.tile<1x64xui32, vec>) {
  %c0 = arith.constant 0 : i64
  %index = vf.load_align %tile, %c0 : !vf.reg<ui32>
  %found = vf.gather %tile, %index : !vf.reg<ui32>
}
pl.kernel @steered(%x: !pl.tensor<1x64xui32>) {
  pl.section vector {
    %c0 = arith.constant 0 : i64
    %tile = pl.make_tile addr(0) : !pl.tile<1x64xui32, vec>
    pl.load %tile, %x[%c0, %c0]
    pl.call @look_up(%tile)
  }
}

// CHECK-LABEL: @look_up
// CHECK:         vf.load_align
// CHECK-NEXT:    vf.gather {{.*}}{debug.site = 1 : i64, pypto.clients = ["debug.profile"]}
// CHECK-LABEL: @steered
// CHECK:         pl.load {{.*}}{debug.site = 3 : i64, pypto.clients = ["debug.profile"]}
