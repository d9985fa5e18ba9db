// RUN: pypto-opt %s -p 'builtin.module(cse)' | filecheck %s -DK=a -DF=a -DN=a
// RUN: pypto-opt %s -p 'any(cse)' | filecheck %s -DK=a -DF=a -DN=a
// RUN: pypto-opt %s -p 'builtin.module(any(cse))' | filecheck %s -DK=a -DF=a -DN=a
// RUN: pypto-opt %s -p 'builtin.module(pl.kernel(cse))' | filecheck %s -DK=a -DF=b -DN=b
// RUN: pypto-opt %s -p 'func.func(cse)' | filecheck %s -DK=b -DF=a -DN=b
// RUN: pypto-opt %s -p 'builtin.module(pl.kernel(cse),func.func(cse))' \
// RUN:   | filecheck %s -DK=a -DF=a -DN=b
// RUN: pypto-opt %s -p 'builtin.module(builtin.module(cse))' | filecheck %s -DK=b -DF=b -DN=a
// RUN: pypto-opt %s -p 'builtin.module(builtin.module(func.func(cse)))' \
// RUN:   | filecheck %s -DK=b -DF=b -DN=a
// RUN: not pypto-opt %s -p 'pl.kernl(cse)' 2>&1 | filecheck %s --check-prefix=UNKNOWN
// RUN: not pypto-opt %s -p 'pl.kernel(scf.if(cse))' 2>&1 | filecheck %s --check-prefix=OPEN

// UNKNOWN: anchored on the unknown op 'pl.kernl'; did you mean 'pl.kernel'?
// OPEN: error: no pass can be anchored on 'scf.if', which is not isolated from above

pl.vector_function @callee() {}

// CHECK: pl.kernel @kernel
// CHECK: pl.setval %x[%a], %[[K]]
pl.kernel @kernel(%x: !pl.tensor<4xi64>, %n: i64, %c: i1) {
  %a = arith.addi %n, %n : i64
  %b = arith.addi %n, %n : i64
  pl.call @callee()
  scf.if %c {
    pl.setval %x[%a], %b
  }
}

// CHECK: func.func @function
// CHECK: func.return %a, %[[F]]
func.func @function(%n: i64) -> (i64, i64) {
  %a = arith.addi %n, %n : i64
  %b = arith.addi %n, %n : i64
  func.return %a, %b : i64, i64
}

// CHECK: func.func @nested
// CHECK: func.return %a, %[[N]]
builtin.module {
  func.func @nested(%n: i64) -> (i64, i64) {
    %a = arith.addi %n, %n : i64
    %b = arith.addi %n, %n : i64
    func.return %a, %b : i64, i64
  }
}
