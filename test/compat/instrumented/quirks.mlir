// What was printed after `check-quirks` and `check-hazards`. Never change this IR. Each line at
// the end is a finding for n = 100; `test/check/test_stored_quirks.py` compares them.

builtin.module {
  pl.vector_function @body(%t: !pl.tile<1x128xui32, vec>, %n: i64) {
    %0, %1, %2 = check.tile_bounds %t, %t : i64, i64, i64
    %3 = check.open_log [%t][%0, %1, %2] sites(7) : !check.log
    %c0_i32 = arith.constant 0 : i32
    %c0 = arith.constant 0 : i64
    %c64 = arith.constant 64 : i64
    %c96 = arith.constant 96 : i64
    %c130_i32 = arith.constant 130 : i32
    %4 = pl.zero : !vf.reg<ui32>
    %every = vf.create_mask pattern(all) : !vf.mask<b32>
    %u = pl.zero : i1
    %total = vf.full %c0_i32 : !vf.reg<ui32>
    pl.check_range %c0, %n, %c64
    check.track_lanes slot(3) lanes(64)
    %total_1 = scf.for %at = %c0 to %n step %c64 iter_args(%total_2 = %total) -> (!vf.reg<ui32>) : i64 {
      check.track_lanes sources([3]) slot(1) lanes(64)
      %5 = arith.subi %n, %at : i64
      %6 = pl.convert %5 : i32
      %tail = vf.update_mask %6 : !vf.mask<b32>
      %x = vf.load_align %t, %at : !vf.reg<ui32>
      check.run_access %3, %t, %at, %tail reduced site(0) label("vf.load_align") lanes(64) unit(4) tiles([0])
      %total_3 = vf.add %total_2, %x, %tail : !vf.reg<ui32>
      check.track_lanes active(%tail) sources([1]) label("vf.add") starts slot(0) lanes(64)
      check.track_lanes sources([0]) ends slot(3) lanes(64)
      scf.yield %total_3 : !vf.reg<ui32>
    }
    check.track_lanes sources([3]) slot(2) lanes(64)
    check.reduced_lanes active(%every) label("vf.reduce_sum") slot(2) lanes(64)
    %total_4 = vf.reduce_sum %total_1, %every : !vf.reg<ui32>
    %last = vf.load_align %t, %c96 : !vf.reg<ui32>
    check.run_access %3, %t, %c96 reduced site(1) label("vf.load_align") lanes(64) unit(4) tiles([0])
    %last_1 = vf.reduce_max %last, %every : !vf.reg<ui32>
    %far = vf.full %c130_i32 : !vf.reg<ui32>
    %index = vf.gather %t, %far, %every : !vf.reg<ui32>
    check.indexed_access %3, %t, %far, %every steers site(2) label("vf.gather") lanes(64) unit(4) tiles([0])
    %x_1 = vf.gather %t, %index, %every : !vf.reg<ui32>
    check.indexed_access %3, %t, %index, %every site(3) label("vf.gather") lanes(64) unit(4) tiles([0])
    check.mem_bar %3 mode(vv_all)
    vf.mem_bar mode(vv_all)
    check.run_access %3, %t, %c0, %every site(4) label("vf.store_align") lanes(64) unit(4) tiles([0]) follows([0]) writes ahead
    vf.store_align %t, %c0, %total_4, %every
    check.run_access %3, %t, %c0, %every site(5) label("vf.store_align") lanes(64) unit(4) tiles([0]) follows([0]) writes ahead
    vf.store_align %t, %c0, %total_4, %every
    check.quirk kind(squeeze)
    %kept = vf.squeeze %last_1, %every : !vf.reg<ui32>
    %7 = vf.offset %t, %c64 : !vf.ptr<ui32>
    check.quirk kind(squeeze_store)
    %8 = check.squeezed_bytes : i64
    vf.squeeze_store %7, %kept
    %9 = check.squeezed_bytes : i64
    %10 = arith.subi %9, %8 : i64
    %11 = vf.offset %7, %8 bytes : !vf.ptr<ui32>
    %12 = arith.constant 3 : i64
    %13 = arith.addi %10, %12 : i64
    %14 = arith.constant 4 : i64
    %15 = pl.floordiv %13, %14 : i64
    %16 = arith.constant 0 : i64
    check.run_access %3, %11, %16 count(%15) site(6) label("vf.squeeze_store_unalign") lanes(64) unit(4) tiles([0]) follows([1]) writes
    %17 = vf.offset %t, %c64 : !vf.ptr<ui32>
    check.close_log %3
  }
  pl.kernel @main(%n: i64) auto_mutex {
    pl.section vector {
      %c0_i32 = arith.constant 0 : i32
      %t = pl.make_tile addr(0) : !pl.tile<1x128xui32, vec>
      %zeros = pl.make_tile addr(0) : !pl.tile<1x256xui32, vec>
      pl.expands %zeros, %c0_i32
      pl.call @body(%t, %n)
    }
  }
}

//= error bounds vf.gather
//= error quirk vf.squeeze_store_unalign
//= warning bounds vf.load_align
//= warning quirk vf.add
