// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @atomic_store_borrows(%y: !pl.tensor<8x64xf32>, %n: i64) {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  // expected-error @+1 {{'pl.store' cannot borrow; only a plain copy of the rows of an ND tile}}
  pl.store %a, %y[%n, %n] atomic borrows
}

// -----

pl.kernel @expects_a_plain_store(%y: !pl.tensor<8x64xf32>, %n: i64) {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  // expected-error @+1 {{'pl.expect_store' gives a destination only for a store that is marked 'borrows'}}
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

// -----

pl.kernel @destination_is_passed_around(%y: !pl.tensor<8x64xf32>, %n: i64, %c: i1) {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  // expected-error @+1 {{'pl.expect_store' gives a destination, which 'arith.select' cannot take}}
  %to = pl.expect_store %a, %y[%n, %n] borrows : !pl.destination
  %either = arith.select %c, %to, %to : !pl.destination
}

// -----

pl.kernel @destination_from_nowhere(%c: i1) {
  %to = pl.zero : !pl.destination
  // expected-error @+1 {{'pl.guard_store' needs a destination that comes straight from 'pl.expect_store'}}
  pl.guard_store %to, %c
}

// -----

pl.kernel @two_producers() {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  // expected-error @+1 {{'pl.compute_into' holds one elementwise op, 'pl.fused' or 'pl.call', and nothing else}}
  pl.compute_into [] {
    pl.exp %a, %a
    pl.neg %a, %a
  }
}

// -----

pl.kernel @destination_of_a_source(%y: !pl.tensor<8x64xf32>, %n: i64) {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  %b = pl.make_tile addr(2048) : !pl.tile<8x64xf32, vec>
  %to = pl.expect_store %a, %y[%n, %n] borrows : !pl.destination
  // expected-error @+1 {{'pl.compute_into' has a destination for a tile that its op does not write}}
  pl.compute_into [%to] {
    pl.exp %b, %a
  }
}

// -----

pl.vector_function @takes_nothing() { }

// expected-error @+1 {{'pl.vector_function' has the inspector @takes_nothing, which is not a vector function with the same parameters}}
pl.vector_function @inspector_of_other_parameters(%n: i64) inspector(@takes_nothing) { }

// -----

pl.kernel @reduces_another_tile() {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  %b = pl.make_tile addr(2048) : !pl.tile<8x64xf32, vec>
  // expected-error @+1 {{'pl.fused' ends with 'pl.reduce_sum' of a tile that none of its ops computes}}
  pl.fused {
    pl.exp %a, %a
    pl.reduce_sum %a, %b, %b dim(0)
  }
}
