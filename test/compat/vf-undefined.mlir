// Copies that only the host makes.

//> x, y = floats(1, 64), zeros((1, 64), float32)
//> kernel(x, y)
//> expect(y, x + x)

!row = !pl.tile<1x64xf32, vec>

pl.vector_function @body(%tile: !row) {
  %c0 = arith.constant 0 : i64
  %x = vf.load_align %tile, %c0 : !vf.reg<f32>
  %kept = vf.move %x undefined(inactive_lanes) : !vf.reg<f32>
  %filled = vf.move %x undefined(own_scalar) : !vf.reg<f32>
  %sum = vf.add %kept, %filled : !vf.reg<f32>
  vf.store_align %tile, %c0, %sum
}

pl.kernel @vf_undefined(%x: !pl.tensor<1x64xf32>, %y: !pl.tensor<1x64xf32>) {
  %c0 = arith.constant 0 : i64
  pl.section vector {
    %tile = pl.make_tile addr(0) : !row
    pl.load %tile, %x[%c0, %c0]
    pl.call @body(%tile)
    pl.store %tile, %y[%c0, %c0]
  }
}
