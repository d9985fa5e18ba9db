// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK: pl.table @squares array<i32: 0, 1, 4, -9>
pl.table @squares array<i32: 0, 1, 4, -9>
// CHECK: pl.table @flags array<i1: true, false>
pl.table @flags array<i1: true, false>

pl.vector_function @reads(%i: i64) {
  // CHECK: pl.lookup %i table(@squares) : i32
  %square = pl.lookup %i table(@squares) start(0) : i32
  // CHECK: pl.lookup %i table(@squares) start(2) : f32
  %float = pl.lookup %i table(@squares) start(2) : f32
  // CHECK: pl.lookup %i table(@flags) : i1
  %flag = pl.lookup %i table(@flags) : i1
}
