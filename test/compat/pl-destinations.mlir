// An inspector and its executor, a destination, hints and a fused squeeze.

//> kernel(x := floats(2, 64), y := zeros((2, 64), float32), z := zeros((2, 64), float32))
//> expect(y[0], -x[0])
//> expect(z, x[0][x[0] > 0])

!tile = !pl.tile<2x64xf32, vec>

pl.vector_function @negate.inspector(%in: !tile, %out: !tile) {
  %c0 = arith.constant 0 : i64
  vf.probe %in, %c0 label("vf.load_align") lanes(64) unit(4) alignment(32) {hint.tile = array<i64: 0>}
  vf.probe %out, %c0 label("vf.store_align") lanes(64) unit(4) alignment(32) writes {hint.tile = array<i64: 1>}
}

pl.vector_function @negate(%in: !tile, %out: !tile) inspector(@negate.inspector) {
  %c0 = arith.constant 0 : i64
  %x = vf.load_align %in, %c0 {hint.tile = array<i64: 0>} : !vf.reg<f32>
  %y = vf.neg %x : !vf.reg<f32>
  vf.store_align %out, %c0, %y {hint.tile = array<i64: 1>}
}

pl.vector_function @keep_positive(%in: !tile, %out: !tile) {
  %c0 = arith.constant 0 : i64
  %zero = arith.constant 0.0 : f32
  %x = vf.load_align %in, %c0 : !vf.reg<f32>
  %positive = vf.gt %x, %zero : !vf.mask<b32>
  vf.compress_store %out, %x, %positive
}

pl.kernel @pl_destinations(%x: !pl.tensor<2x64xf32>, %y: !pl.tensor<2x64xf32>, %z: !pl.tensor<2x64xf32>) {
  pl.section vector {
    %c0 = arith.constant 0 : i64
    %true = arith.constant true
    %in = pl.make_tile addr(0) {hint.constant_descriptor = array<i64: 0>} : !tile
    %out = pl.make_tile addr(512) : !tile
    pl.load %in, %x[%c0, %c0] borrows
    %to = pl.expect_store %out, %y[%c0, %c0] borrows : !pl.destination
    pl.guard_store %to, %true
    pl.compute_into [%to] {
      pl.call @negate(%in, %out) borrows
    }
    pl.store %out, %y[%c0, %c0] borrows
    pl.recall_tiles
    pl.call @keep_positive(%in, %out)
    pl.store %out, %z[%c0, %c0] borrows
  }
}
