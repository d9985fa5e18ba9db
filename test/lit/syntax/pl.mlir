// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK: @types0(!pl.tensor<f32>, !pl.tensor<?x64xbf16>, !pl.tensor<2x?x3xui8, dn>)
func.func private @types0(!pl.tensor<f32>, !pl.tensor<?x64xbf16>, !pl.tensor<2x?x3xui8, dn>)
// CHECK: @types1(!pl.tile<16x16xf16, left>, !pl.tile<16x16xf32, acc>)
func.func private @types1(!pl.tile<16x16xf16, left>, !pl.tile<16x16xf32, acc>)
// CHECK: @as_written(!pl.tile<16x16xf32, acc, compact = as_written>)
func.func private @as_written(!pl.tile<16x16xf32, acc, compact = as_written>)
// CHECK: @types2(!pl.tile<16x16xf16, mat, valid_shape = [8, -1], layout = zn, fractal = 512, pad = zero, compact = 1>)
func.func private @types2(!pl.tile<16x16xf16, mat, valid_shape = [8, -1], layout = zn, fractal = 512, pad = zero, compact = 1>)
// CHECK: @types3(!pl.tile_group<2, !pl.tile<2x64xf32, vec>>, !pl.cell<!vf.reg<f16>>)
func.func private @types3(!pl.tile_group<2, !pl.tile<2x64xf32, vec>>, !pl.cell<!vf.reg<f16>>)

// CHECK: pl.vector_function @body(%t: !pl.tile<2x64xf32, vec>) arch("a5") attributes {note} {
pl.vector_function @body(%t: !pl.tile<2x64xf32, vec>) arch("a5") attributes {note} { }

// CHECK: pl.kernel @"not an identifier"() {
pl.kernel @"not an identifier"() { }

// CHECK-LABEL: @kernel(
pl.kernel @kernel() {
  // CHECK: %block_idx = pl.get_block_idx : i64
  %block_idx = pl.get_block_idx : i64
  // CHECK: %block_num = pl.get_block_num : i64
  %block_num = pl.get_block_num : i64
  // CHECK: %subblock_idx = pl.get_subblock_idx : i64
  %subblock_idx = pl.get_subblock_idx : i64
  // CHECK: %subblock_num = pl.get_subblock_num : i64
  %subblock_num = pl.get_subblock_num : i64
  // CHECK: %t = pl.make_tile addr(261632) : !pl.tile<2x64xf32, vec>
  %t = pl.make_tile addr(261632) : !pl.tile<2x64xf32, vec>
  // CHECK: pl.section vector {
  pl.section vector {
    // CHECK: pl.call @body(%t)
    pl.call @body(%t)
  }
  // CHECK: pl.section cube {
  pl.section cube {
  }
}

// CHECK-LABEL: @tiles(
pl.kernel @tiles(%n: i64, %x: !pl.tensor<?x64xf32>) {
  // CHECK: %plain = pl.make_tile_group addrs([0, 512]) : !pl.tile_group<2, !pl.tile<2x64xf32, vec>>
  %plain = pl.make_tile_group addrs([0, 512]) : !pl.tile_group<2, !pl.tile<2x64xf32, vec>>
  // CHECK{LITERAL}: %ring = pl.make_tile_group addrs([0, 512]) mutex_ids([[0, 31], [1, 2]]) : !pl.tile_group<2, !pl.tile<2x64xf32, vec>>
  %ring = pl.make_tile_group addrs([0, 512]) mutex_ids([[0, 31], [1, 2]]) : !pl.tile_group<2, !pl.tile<2x64xf32, vec>>
  // CHECK: %next = pl.next %ring : !pl.tile<2x64xf32, vec>
  %next = pl.next %ring : !pl.tile<2x64xf32, vec>
  // CHECK: %current = pl.current %ring : !pl.tile<2x64xf32, vec>
  %current = pl.current %ring : !pl.tile<2x64xf32, vec>
  // CHECK: %previous = pl.previous %ring : !pl.tile<2x64xf32, vec>
  %previous = pl.previous %ring : !pl.tile<2x64xf32, vec>
  // CHECK: %slot = pl.slot %ring, %n : !pl.tile<2x64xf32, vec>
  %slot = pl.slot %ring, %n : !pl.tile<2x64xf32, vec>
  // CHECK: pl.set_validshape %ring[%n, %n]
  pl.set_validshape %ring[%n, %n]
  // CHECK: %rows = pl.valid_shape %slot axis(0) : i64
  %rows = pl.valid_shape %slot axis(0) : i64
  // CHECK: %columns = pl.dim %x axis(1) : i64
  %columns = pl.dim %x axis(1) : i64
}

// CHECK-LABEL: @memory(
func.func @memory(%tile: !pl.tile<2x64xf32, vec>, %x: !pl.tensor<?x64xf32>, %n: i64, %dn: !pl.tile<8x8xf32, vec, layout = dn>) {
  // CHECK: pl.load %tile, %x[%n, %n]
  pl.load %tile, %x[%n, %n]
  // CHECK: pl.load_tile %dn, %x[%n, %n] order([1, 0])
  pl.load_tile %dn, %x[%n, %n] order([1, 0])
  // CHECK: pl.store %tile, %x[%n, %n] order([0, 1])
  pl.store %tile, %x[%n, %n] order([0, 1])
  // CHECK: pl.store_tile %tile, %x[%n, %n]
  pl.store_tile %tile, %x[%n, %n]
  // CHECK: %element = pl.getval %x[%n, %n] : f32
  %element = pl.getval %x[%n, %n] : f32
  // CHECK: pl.setval %tile[%n], %element
  pl.setval %tile[%n], %element
  // CHECK: pl.add %tile, %tile, %tile
  pl.add %tile, %tile, %tile
  // CHECK: pl.add %tile, %tile, %element
  pl.add %tile, %tile, %element
  func.return
}

// CHECK-LABEL: @scalar(
pl.kernel @scalar(%word: i32, %real: f32, %n: i64) {
  // CHECK: %wide = pl.convert %word unsigned : i64
  %wide = pl.convert %word unsigned : i64
  // CHECK: %quotient = pl.floordiv %real, %real : f32
  %quotient = pl.floordiv %real, %real : f32
  // CHECK: %remainder = pl.mod %n, %n unsigned : i64
  %remainder = pl.mod %n, %n unsigned : i64
  // CHECK: %power = pl.pow %real, %real : f32
  %power = pl.pow %real, %real : f32
  // CHECK: %left = pl.lshift %n, %n : i64
  %left = pl.lshift %n, %n : i64
  // CHECK: %right = pl.rshift %word, %word unsigned : i32
  %right = pl.rshift %word, %word unsigned : i32
  // CHECK: pl.check_index %n, %wide
  pl.check_index %n, %wide
}

// CHECK-LABEL: @control(
pl.vector_function @control() {
  %c0 = arith.constant 0 : i64
  %c65534 = arith.constant 65534 : i64
  %c2 = arith.constant 2 : i64
  %c65535 = arith.constant 65535 : i64
  %c1 = arith.constant 1 : i64
  // CHECK: %zero = pl.zero : i64
  %zero = pl.zero : i64
  // CHECK: %total = pl.cell : !pl.cell<i64>
  %total = pl.cell : !pl.cell<i64>
  // CHECK: pl.check_range %c0, %c65534, %c2
  pl.check_range %c0, %c65534, %c2
  // CHECK: pl.for %i = %c0 to %c65535 step %c1 {
  pl.for %i = %c0 to %c65535 step %c1 {
    // CHECK: pl.set %total, %i
    pl.set %total, %i
  }
  // CHECK: pl.scope "break" {
  pl.scope "break" {
    // CHECK: pl.loop {
    pl.loop {
      // CHECK: pl.exit "break"
      pl.exit "break"
    }
  }
  // CHECK: %last = pl.get %total : i64
  %last = pl.get %total : i64
}

// CHECK-LABEL: @sync(
pl.kernel @sync(%n: i64) {
  // CHECK: pl.sync_src %n set_pipe(mte2) wait_pipe(v)
  pl.sync_src %n set_pipe(mte2) wait_pipe(v)
  // CHECK: pl.sync_dst %n set_pipe(mte2) wait_pipe(v)
  pl.sync_dst %n set_pipe(mte2) wait_pipe(v)
  // CHECK: pl.barrier pipe(all)
  pl.barrier pipe(all)
  // CHECK: pl.mutex_lock %n pipe(mte3)
  pl.mutex_lock %n pipe(mte3)
  // CHECK: pl.mutex_unlock %n pipe(mte3)
  pl.mutex_unlock %n pipe(mte3)
}
