// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK: pl.vector_function @probes
pl.vector_function @probes(%t: !pl.tile<8x64xf32, vec>) {
  %c0 = arith.constant 0 : i64
  %all = vf.create_mask pattern(all) : !vf.mask<b32>
  // CHECK: vf.probe %t, %c0, %all label("vf.store_align") lanes(64) unit(4) alignment(32) writes
  // CHECK: vf.probe %t, %c0 count(%c0) label("vf.store_unalign") lanes(64) unit(4) alignment(4) writes
  vf.probe %t, %c0, %all label("vf.store_align") lanes(64) unit(4) alignment(32) writes
  vf.probe %t, %c0 count(%c0) label("vf.store_unalign") lanes(64) unit(4) alignment(4) writes
}

// CHECK: pl.vector_function @body(%t: !pl.tile<8x64xf32, vec>) inspector(@probes)
pl.vector_function @body(%t: !pl.tile<8x64xf32, vec>) inspector(@probes) { }

pl.kernel @elision(%y: !pl.tensor<8x64xf32>, %n: i64, %is_safe: i1) {
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  // CHECK:      pl.call @body(%a) borrows
  // CHECK-NEXT: pl.recall_tiles
  // CHECK-NEXT: %to = pl.expect_store %a, %y[%n, %n] in_tiles borrows : !pl.destination
  // CHECK-NEXT: pl.guard_store %to, %is_safe
  // CHECK-NEXT: pl.compute_into [%to] {
  // CHECK-NEXT:   pl.fused {
  // CHECK-NEXT:     pl.exp %a, %a
  // CHECK-NEXT:   }
  // CHECK-NEXT: }
  // CHECK-NEXT: pl.store_tile %a, %y[%n, %n] borrows
  pl.call @body(%a) borrows
  pl.recall_tiles
  %to = pl.expect_store %a, %y[%n, %n] in_tiles borrows : !pl.destination
  pl.guard_store %to, %is_safe
  pl.compute_into [%to] {
    pl.fused {
      pl.exp %a, %a
    }
  }
  pl.store_tile %a, %y[%n, %n] borrows
}
