// RUN: not pypto-opt %s 2>&1 | filecheck %s

pl.kernel @misspelt() {
  pl.barier pipe(all)
}

// CHECK: diagnostics.mlir:4:3: error: unknown op 'pl.barier'; did you mean 'pl.barrier'?
// CHECK-NEXT: pl.barier pipe(all)
// CHECK-NEXT: ^
