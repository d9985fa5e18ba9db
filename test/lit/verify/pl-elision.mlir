// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @atomic_store_borrows(%y: !pl.tensor<8x64xf32>, %n: i64) {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  // expected-error @+1 {{'pl.store' cannot borrow; only a plain copy of the rows of an ND tile}}
  pl.store %a, %y[%n, %n] atomic borrows
}

// -----

pl.kernel @announces_a_plain_store(%y: !pl.tensor<8x64xf32>, %n: i64) {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  // expected-error @+1 {{'pl.expect_store' announces only a store that is marked 'borrows'}}
  pl.expect_store %a, %y[%n, %n]
}

// -----

pl.kernel @fuses_a_load(%x: !pl.tensor<8x64xf32>, %n: i64) {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  // expected-error @+1 {{'pl.fused' holds one or more plain elementwise ops on ND tiles}}
  pl.fused {
    pl.load %a, %x[%n, %n]
  }
}
