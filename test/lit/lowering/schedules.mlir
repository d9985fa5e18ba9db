// RUN: pypto-opt %s --convert-to-vector-llvm=cpu=%baseline-cpu | filecheck %s

// A schedule starts with the cores of a block, whether all blocks must be alive together, and the
// size of a core's own stack, which only a core that may wait needs.

// CHECK:      pypto.schedules = {
// CHECK-SAME: pypto.kernel.alone = array<i64: 1, 0, 0,
// CHECK-SAME: pypto.kernel.mixed = array<i64: 3, 0, {{[1-9][0-9]+}},
// CHECK-SAME: pypto.kernel.waits_for_other_blocks = array<i64: 1, 1, {{[1-9][0-9]+}},

// Each section is a function. Only the entry point is public.
// CHECK: llvm.func internal @pypto.kernel.alone.vector(
// CHECK: llvm.func @pypto.kernel.alone(
pl.kernel @alone() {
  pl.section vector { }
}

// CHECK-DAG: llvm.func internal @pypto.kernel.mixed.cube(
// CHECK-DAG: llvm.func internal @pypto.kernel.mixed.vector(
// CHECK:     llvm.func @pypto.kernel.mixed(
pl.kernel @mixed() {
  pl.section cube { }
  pl.section vector { }
}

pl.kernel @waits_for_other_blocks() {
  pl.section vector {
    pl.poll yields across_blocks
  }
}
