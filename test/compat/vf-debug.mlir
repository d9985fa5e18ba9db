// Prints in a vector function.

//> words = kernel(arange(32).reshape(1, 32), 2).output.split()
//> expected = "=> Vec 0 n=2 Assertion failed: n < 2"
//> expected += " === [TPRINT Tile] Data Type: int64, Layout: ND, TileType: Vec === Shape: [1, 2] 2 3"
//> expected += " x === [TPRINT Register] Data Type: int64 === Shape: [32] "
//> expected += " ".join(map(str, range(32)))
//> expected += " === [TPRINT Mask] Granularity: b64 === Shape: [32] 1" + " 0" * 31
//> assert words == expected.split()

!row = !pl.tile<1x32xi64, vec>

pl.vector_function @body(%tile: !row, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  pl.printf [%n] format("n=%d")
  %fits = arith.cmpi slt, %n, %c2 : i64
  pl.pto_assert %fits[] source("n < 2")
  pl.dump_data %tile[%c0, %n][%c1, %c2]
  %x = vf.load_align %tile, %c0 : !vf.reg<i64>
  vf.dump %x flag("x")
  %first = vf.create_mask pattern(vl1) : !vf.mask<b64>
  vf.dump %first
}

pl.kernel @vf_debug(%x: !pl.tensor<1x32xi64>, %n: i64) {
  %c0 = arith.constant 0 : i64
  pl.section vector {
    %tile = pl.make_tile addr(0) : !row
    pl.load %tile, %x[%c0, %c0]
    pl.call @body(%tile, %n)
  }
}
