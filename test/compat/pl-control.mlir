// Scalars, control flow, structs, views and printing. The expected values are worked by hand.

//> tiling = SimpleNamespace(limit=9, gains=[0.5, 1.5, 2.5, -3.5])
//> x = arange(64, dtype=float32).reshape(4, 16)
//> report = kernel(out := zeros(16, int64), x, y := zeros((6, 8), float32), None, tiling, -7, 0)

!tiling = !pl.struct<"Tiling", limit: i64, gains: 4xf32>
!row = !pl.tile<1x8xf32, vec>

pl.kernel @pl_control(%out: !pl.tensor<16xi64>, %x: !pl.tensor<?x16xf32>, %y: !pl.tensor<6x8xf32>, %absent: !pl.ptr<f32>, %tiling: !tiling, %n: i64, %fails: i64) arch("a5") auto_mutex {
  %c0 = pl.zero : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c3 = arith.constant 3 : i64
  %c4 = arith.constant 4 : i64
  %c5 = arith.constant 5 : i64
  %c6 = arith.constant 6 : i64
  %c7 = arith.constant 7 : i64
  %c8 = arith.constant 8 : i64
  %c9 = arith.constant 9 : i64
  %c10 = arith.constant 10 : i64
  %c11 = arith.constant 11 : i64
  %c16 = arith.constant 16 : i64

  %quotient = pl.floordiv %n, %c2 : i64
  %remainder = pl.mod %n, %c3 : i64
  %left = pl.lshift %n, %c4 : i64
  %right = pl.rshift %n, %c1 : i64
  pl.setval %out[%c0], %quotient
  pl.setval %out[%c1], %remainder
  pl.setval %out[%c2], %left
  pl.setval %out[%c3], %right
  //> assert out[:4].tolist() == [-4, 2, -112, -4]

  %copies = pl.make_struct : !pl.struct_array<2, !tiling>
  %copy = pl.struct_at %copies, %c1 : !tiling
  pl.copy_struct %copy, %tiling
  %gain = pl.get_field %copy index(%c3) field("gains") : f32
  %truncated = pl.convert %gain : i64
  pl.setval %out[%c4], %truncated
  %limit = pl.get_field %copy field("limit") : i64
  //> assert out[4] == -3

  %total = pl.cell : !pl.cell<i64>
  pl.check_range %c0, %limit, %c2
  pl.for %i = %c0 to %limit step %c2 {
    pl.check_index %i, %limit
    %old = pl.get %total : i64
    %new = arith.addi %old, %i : i64
    pl.set %total, %new
  }
  pl.scope "break" {
    pl.loop {
      pl.poll
      %old = pl.get %total : i64
      %enough = arith.cmpi sgt, %old, %left : i64
      %more = arith.addi %old, %n : i64
      scf.if %enough {
        pl.set %total, %more
      } else {
        pl.exit "break"
      }
    }
  }
  %last = pl.get %total : i64
  pl.setval %out[%c5], %last
  //> assert out[5] == (0 + 2 + 4 + 6 + 8) - 19 * 7

  pl.set_ctrl %c1 start(53) end(53)
  %ctrl = pl.get_ctrl start(0) end(63) : i64
  pl.setval %out[%c6], %ctrl
  //> assert out[6] == special.set_ctrl_spr(53, 53, 1)

  %rows = pl.dim %x axis(0) : i64
  %null = pl.is_null %absent : i1
  %seen = arith.select %null, %rows, %c0 : i64
  pl.setval %out[%c7], %seen
  pl.init_output %out, %c10, %c3, %n
  //> assert out[7] == 4 and out[10:].tolist() == [-7, -7, -7, 0, 0, 0]

  %ring = pl.make_tile_group addrs([0, 32]) mutex_ids([[0], [1]]) : !pl.tile_group<2, !row>
  %first = pl.next %ring : !row
  pl.load %first, %x[%c1, %c2]
  %second = pl.next %ring : !row
  pl.load_tile %second, %x[%c2, %c1]
  %previous = pl.previous %ring : !row
  %current = pl.current %ring : !row
  pl.store %previous, %y[%c0, %c0]
  pl.store_tile %current, %y[%c1, %c0]
  //> expect(y[0], x[1, 2:10])
  //> expect(y[1], x[2, 8:])

  %slot = pl.slot %ring, %c0 : !row
  pl.set_validshape %slot[%c1, %c5]
  %columns = pl.valid_shape %slot axis(1) : i64
  pl.setval %out[%c8], %columns
  pl.store %slot, %y[%c2, %c0]
  //> assert out[8] == 5 and y[2].tolist() == [18, 19, 20, 21, 22, 0, 0, 0]

  %start = pl.make_ptr %x : !pl.ptr<f32>
  %later = pl.addptr %start, %c3 : !pl.ptr<f32>
  %view = pl.make_tensor %later[%c2][%c16, %c1] : !pl.tensor<?x8xf32>
  pl.dcci %view[%c1, %c4] single_line
  %element = pl.getval %view[%c1, %c4] : f32
  %whole = pl.convert %element : i64
  pl.setval %out[%c9], %whole
  //> assert out[9] == 3 + 16 + 4

  %pair = pl.make_tile addr(64) : !pl.tile<2x8xf32, vec>
  pl.set_stride %view[%c11, %c1]
  pl.mutex_lock %c7 pipe(mte2)
  pl.load %pair, %view[%c0, %c0]
  pl.mutex_unlock %c7 pipe(mte2)
  pl.sync_src %c0 set_pipe(mte2) wait_pipe(mte3)
  pl.sync_dst %c0 set_pipe(mte2) wait_pipe(mte3)
  pl.lock_tiles [%pair] pipe(mte3)
  pl.store %pair, %y[%c3, %c0]
  pl.unlock_tiles [%pair] pipe(mte3)
  pl.barrier pipe(all)
  //> expect(y[3], x.flat[3:11])
  //> expect(y[4], x.flat[14:22])

  pl.printf [%n, %gain] format("%d and %.2f\n")
  %positive = arith.cmpi sgt, %n, %c0 : i64
  pl.pto_assert %positive[%n] source("n > 0") format("n is %d")
  pl.dump_data %out[%c0][%c2]
  //> assert report.output.startswith("=> Vec 0\n-7 and -3.50\nAssertion failed: n > 0\nn is -7\n")
  //> assert report.output.endswith("Shape: [2]\n      -4        2\n")

  %traps = arith.cmpi ne, %fails, %c0 : i64
  scf.if %traps {
    pl.trap
  }
  //> raises(KernelError, kernel, out, x, y, None, tiling, -7, 1).match("trap")
}
