// RUN: pypto-opt %s -p debug-trace,convert-to-vector-llvm | filecheck %s

// An access adds its area first, and a store also the hull of what it writes. Then come the
// values, a register whole, and the call that ends the event.
// CHECK-LABEL: llvm.func internal @pypto.function.copy(
// CHECK:      llvm.call @pypto.debug.trace.new_area
// CHECK:      %[[X:.*]] = llvm.load {{.*}} -> vector<64xf32>
// CHECK:      llvm.store %[[X]], {{.*}} : vector<64xf32>
// CHECK:      llvm.call @pypto.debug.trace.commit
// CHECK:      llvm.call @pypto.debug.trace.new_area
// CHECK:      llvm.call @pypto.debug.trace.note_write
// CHECK:      llvm.call @pypto.debug.trace.commit

// A full log stops the kernel for the host.
// CHECK-LABEL: llvm.func internal @pypto.debug.trace.commit
// CHECK:      scf.if
// CHECK:      llvm.call @pypto.native.interrupts.stop.v(
pl.vector_function @copy(%src: !pl.tile<1x64xf32, vec>, %dst: !pl.tile<1x64xf32, vec>) {
  %c0 = arith.constant 0 : i64
  %x = vf.load_align %src, %c0 : !vf.reg<f32>
  vf.store_align %dst, %c0, %x
}
