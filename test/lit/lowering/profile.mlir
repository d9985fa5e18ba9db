// RUN: pypto-opt %s --split-input-file --verify-diagnostics -p debug-profile,convert-to-vector-llvm | filecheck %s

// A dry transfer logs its form and its runs, and copies nothing.
// CHECK-LABEL: llvm.func internal @pypto.kernel.dry.vector(
// CHECK:      llvm.call @pypto.debug.profile.open_form
// CHECK:      llvm.call @pypto.debug.profile.end_event
// CHECK:      llvm.call @pypto.debug.profile.open_form
// CHECK:      llvm.call @pypto.debug.profile.put_runs
// CHECK:      llvm.call @pypto.debug.profile.end_event
// CHECK-NEXT: llvm.call @pypto.debug.profile.open_form
// CHECK-NEXT: llvm.call @pypto.debug.profile.end_event
// CHECK-NEXT: llvm.return
pl.kernel @dry(%x: !pl.tensor<1x64xf32>) {
  pl.section vector {
    %c0 = arith.constant 0 : i64
    %tile = pl.make_tile addr(0) : !pl.tile<1x64xf32, vec>
    pl.load %tile, %x[%c0, %c0]
  }
}

// -----

// expected-error @+1 {{'debug.profile' needs an integer 'debug.site' here}}
pl.kernel @unnumbered() attributes {pypto.clients = ["debug.profile"]} {
  pl.section vector {
  }
}
