// RUN: pypto-opt %s -p convert-to-vector-llvm | filecheck %s

// Each op is a call, and a register is spilled whole.
// CHECK-LABEL: llvm.func internal @pypto.function.stepped(
// CHECK: llvm.call @pypto.debug.stepping.begin.True.l(
// CHECK: llvm.call @pypto.debug.stepping.store.lv64f32(
// CHECK: llvm.call @pypto.debug.stepping.store.ll(
// CHECK-LABEL: llvm.func internal @pypto.debug.stepping.begin.True.l(
// CHECK: scf.if
// CHECK: llvm.call @pypto.native.interrupts.stop.v(
pl.vector_function @stepped(%t: !pl.tile<1x64xf32, vec>) {
  debug.statement number(1)
  %zeros = pl.zero : !vf.reg<f32>
  debug.spill %zeros word(1)
  debug.bind word(0) binding(1)
}
