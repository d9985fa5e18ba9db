// RUN: pypto-translate %s --emit llvm --print-debuginfo | filecheck %s
// RUN: pypto-translate %s --emit asm --print-debuginfo | filecheck %s --check-prefix=ASM
// RUN: pypto-translate %s --emit llvm | filecheck %s --check-prefix=PLAIN

pl.kernel @k(%x: !pl.tensor<?xi64>, %n: i64) {
  %square = arith.muli %n, %n : i64
  %sum = arith.addi %square, %n : i64 loc(callsite("helper.py":3:12 at "model.py":40:5))
  pl.setval %x[%n], %sum
}

// CHECK: mul i64 {{.*}}, !dbg ![[SQUARE:[0-9]+]]
// CHECK-NEXT: add i64 {{.*}}, !dbg ![[SUM:[0-9]+]]
// CHECK: ![[FILE:[0-9]+]] = !DIFile(filename: "{{.*}}line-tables.mlir"
// CHECK: ![[KERNEL:[0-9]+]] = distinct !DISubprogram(name: "pypto.kernel.k.vector", scope: ![[FILE]]
// CHECK: ![[SQUARE]] = !DILocation(line: 6, column: 3, scope: ![[KERNEL]])
// CHECK: ![[SUM]] = !DILocation(line: 3, column: 12, scope: !{{[0-9]+}}, inlinedAt: ![[CALL:[0-9]+]])
// CHECK: !DIFile(filename: "helper.py"
// CHECK: ![[CALL]] = !DILocation(line: 40, column: 5

// ASM: .file 1 {{.*}}line-tables.mlir"
// ASM: .loc 1 8 3

// PLAIN: define
// PLAIN-NOT: !dbg
