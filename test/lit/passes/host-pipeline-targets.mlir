// Each kind of CPU has support functions of its own, which must live beside the checker's.
// REQUIRES: x86
// RUN: pypto-translate %S/../../../examples/histogram.py -o %t.mlir
// RUN: pypto-opt %t.mlir --host-pipeline='check=true cpu=x86-64' -o %t.baseline
// RUN: pypto-opt %t.mlir --host-pipeline='check=true cpu=znver4' -o %t.gfni
// RUN: %upstream-parse %t.baseline %t.gfni
// RUN: filecheck %s < %t.gfni

// CHECK-DAG: llvm.func {{.*}}@pypto.library.histogram.queues.drain.
// CHECK-DAG: llvm.func {{.*}}@pypto.checks.races.vector_clocks.release.
