// More exits in one block than are nested, with each value used past the next exit.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: pypto-run %s out.npy --print | filecheck %s
// RUN: pypto-opt %s --pl-structure-control | pypto-opt | filecheck %s --check-prefix=SHALLOW

// Trip i counts up until it reaches i, and leaves there. The last two trips pass every exit.
// CHECK: out.npy = [0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 19]

// SHALLOW: @many_exits
// SHALLOW-NOT: {{^ {28}scf.if}}
pl.kernel @many_exits(%out: !pl.tensor<22xi64>) {
  %v0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c22 = arith.constant 22 : i64
  pl.for %i = %c1 to %c22 step %c1 {
    pl.scope "continue" {
      %v1 = arith.addi %v0, %c1 : i64
      %at1 = arith.cmpi eq, %i, %v1 : i64
      scf.if %at1 { pl.exit "continue" }
      pl.setval %out[%i], %v1
      %v2 = arith.addi %v1, %c1 : i64
      %at2 = arith.cmpi eq, %i, %v2 : i64
      scf.if %at2 { pl.exit "continue" }
      pl.setval %out[%i], %v2
      %v3 = arith.addi %v2, %c1 : i64
      %at3 = arith.cmpi eq, %i, %v3 : i64
      scf.if %at3 { pl.exit "continue" }
      pl.setval %out[%i], %v3
      %v4 = arith.addi %v3, %c1 : i64
      %at4 = arith.cmpi eq, %i, %v4 : i64
      scf.if %at4 { pl.exit "continue" }
      pl.setval %out[%i], %v4
      %v5 = arith.addi %v4, %c1 : i64
      %at5 = arith.cmpi eq, %i, %v5 : i64
      scf.if %at5 { pl.exit "continue" }
      pl.setval %out[%i], %v5
      %v6 = arith.addi %v5, %c1 : i64
      %at6 = arith.cmpi eq, %i, %v6 : i64
      scf.if %at6 { pl.exit "continue" }
      pl.setval %out[%i], %v6
      %v7 = arith.addi %v6, %c1 : i64
      %at7 = arith.cmpi eq, %i, %v7 : i64
      scf.if %at7 { pl.exit "continue" }
      pl.setval %out[%i], %v7
      %v8 = arith.addi %v7, %c1 : i64
      %at8 = arith.cmpi eq, %i, %v8 : i64
      scf.if %at8 { pl.exit "continue" }
      pl.setval %out[%i], %v8
      %v9 = arith.addi %v8, %c1 : i64
      %at9 = arith.cmpi eq, %i, %v9 : i64
      scf.if %at9 { pl.exit "continue" }
      pl.setval %out[%i], %v9
      %v10 = arith.addi %v9, %c1 : i64
      %at10 = arith.cmpi eq, %i, %v10 : i64
      scf.if %at10 { pl.exit "continue" }
      pl.setval %out[%i], %v10
      %v11 = arith.addi %v10, %c1 : i64
      %at11 = arith.cmpi eq, %i, %v11 : i64
      scf.if %at11 { pl.exit "continue" }
      pl.setval %out[%i], %v11
      %v12 = arith.addi %v11, %c1 : i64
      %at12 = arith.cmpi eq, %i, %v12 : i64
      scf.if %at12 { pl.exit "continue" }
      pl.setval %out[%i], %v12
      %v13 = arith.addi %v12, %c1 : i64
      %at13 = arith.cmpi eq, %i, %v13 : i64
      scf.if %at13 { pl.exit "continue" }
      pl.setval %out[%i], %v13
      %v14 = arith.addi %v13, %c1 : i64
      %at14 = arith.cmpi eq, %i, %v14 : i64
      scf.if %at14 { pl.exit "continue" }
      pl.setval %out[%i], %v14
      %v15 = arith.addi %v14, %c1 : i64
      %at15 = arith.cmpi eq, %i, %v15 : i64
      scf.if %at15 { pl.exit "continue" }
      pl.setval %out[%i], %v15
      %v16 = arith.addi %v15, %c1 : i64
      %at16 = arith.cmpi eq, %i, %v16 : i64
      scf.if %at16 { pl.exit "continue" }
      pl.setval %out[%i], %v16
      %v17 = arith.addi %v16, %c1 : i64
      %at17 = arith.cmpi eq, %i, %v17 : i64
      scf.if %at17 { pl.exit "continue" }
      pl.setval %out[%i], %v17
      %v18 = arith.addi %v17, %c1 : i64
      %at18 = arith.cmpi eq, %i, %v18 : i64
      scf.if %at18 { pl.exit "continue" }
      pl.setval %out[%i], %v18
      %v19 = arith.addi %v18, %c1 : i64
      %at19 = arith.cmpi eq, %i, %v19 : i64
      scf.if %at19 { pl.exit "continue" }
      pl.setval %out[%i], %v19
    }
  }
}
