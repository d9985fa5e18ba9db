// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

pl.kernel @cores(%x: !pl.tensor<4xi32>, %event: i64) {
  pl.section cube {
    // CHECK: pl.set_cross_core %event pipe(fix) sync_mode(unicast_block)
    pl.set_cross_core %event pipe(fix) sync_mode(unicast_block)
  }
  pl.section vector {
    // CHECK: pl.wait_cross_core %event pipe(v){{$}}
    pl.wait_cross_core %event pipe(v) sync_mode(intra_block)
  }
  // CHECK: pl.sync_all arrivals(%event) core_type(mix)
  pl.sync_all core_type(mix) arrivals(%event)
  // CHECK-NEXT: pl.sync_block
  pl.sync_block
  // CHECK-NEXT: pl.poll yields across_blocks
  pl.poll yields across_blocks
  // CHECK-NEXT: pl.poll work(%event)
  pl.poll work(%event)
  // CHECK-NEXT: pl.dcci %x[%event] single_line
  pl.dcci %x[%event] single_line
}
