// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK: pl.kernel @locks() arch("a5") auto_mutex {
pl.kernel @locks() arch("a5") auto_mutex {
  %t = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
  // CHECK: pl.lock_tiles [%t, %t] pipe(v)
  pl.lock_tiles [%t, %t] pipe(v)
  // CHECK: pl.unlock_tiles [%t] pipe(mte2)
  pl.unlock_tiles [%t] pipe(mte2)
}
