// What release 0.1 printed after `check-undefined`, with markers that stand next to their ops.
// Never change this IR. Each line at the end is a finding of that release: its line, its iteration,
// its count and its text. `test/check/test_selection.py` compares them.

builtin.module {
  pl.vector_function @body(%src: !pl.tile<1x64xf32, vec>, %dst: !pl.tile<1x64xf32, vec>, %never: !pl.tile<1x64xf32, vec>, %n: i64) {
    %0 = pl.zero : !check.shadow
    %1, %2, %3 = check.tile_bounds %src, %src : i64, i64, i64
    %4, %5, %6 = check.tile_bounds %dst, %dst : i64, i64, i64
    %7, %8, %9 = check.tile_bounds %never, %never : i64, i64, i64
    %10 = check.open_log [%src, %dst, %never][%1, %2, %3, %4, %5, %6, %7, %8, %9] sites(5) : !check.log
    %c64 = arith.constant 64 : i64
    %11 = arith.constant 1.000000e-08 : f32
    %c0 = arith.constant 0 : i64
    %c8_i32 = arith.constant 8 : i32
    %12 = arith.subi %n, %c64 : i64
    %13 = pl.convert %12 : i32
    check.mask_count %12
    %tail = vf.update_mask %13 : vector<64xi1>
    %14 = vf.full %11 : !vf.reg<f32>
    check.follow [%0, %0, %0, %0]
    vf.store_align %dst, %c0, %14, %tail
    check.run_access %10, %dst, %c0, %tail site(0) label("vf.store_align") lanes(64) unit(4) tiles([1]) writes
    %15 = check.follow [%0, %0] : !check.shadow
    %16 = vf.load_align %dst, %c0 : !vf.reg<f32>
    %17 = check.follow [%0, %0] : !check.shadow
    %18 = vf.load_align %src, %c0 : !vf.reg<f32>
    %again = vf.add %16, %18 : !vf.reg<f32>
    %19 = check.follow [%0, %0] : !check.shadow
    %20 = vf.load_align %never, %c0 : !vf.reg<f32>
    check.run_access %10, %never, %c0 site(3) label("vf.load_align") lanes(64) unit(4) tiles([2])
    %21 = check.derive %again[%15, %17] : !check.shadow
    %22 = check.follow [%19] : !check.shadow
    %garbage = vf.squeeze %20 : !vf.reg<f32>
    %23 = vf.update_mask %c8_i32 : vector<64xi1>
    check.run_access %10, %src, %c0, %23 site(2) label("vf.load_align") lanes(64) unit(4) tiles([0])
    check.run_access %10, %dst, %c0, %23 site(1) label("vf.load_align") lanes(64) unit(4) tiles([1])
    %24 = vf.select %again, %garbage, %23 : !vf.reg<f32>
    %peak = vf.reduce_max %24 : !vf.reg<f32>
    check.mem_bar %10 mode(vv_all)
    vf.mem_bar mode(vv_all)
    %25 = check.derive %24[%21, %22, %0] : !check.shadow
    %26 = check.derive %peak[%25] : !check.shadow
    check.follow [%0, %0, %26]
    vf.store_align %dst, %c0, %peak
    check.run_access %10, %dst, %c0 site(4) label("vf.store_align") lanes(64) unit(4) tiles([1]) follows([1, 2, 3]) writes
    check.close_log %10
  }
  pl.kernel @mistakes(%x: !pl.tensor<2x64xf32>, %n: i64) {
    pl.section vector {
      %0 = pl.zero : !check.shadow
      check.outputs [%x]
      check.constant value(1.000000e-08 : f32) label("vf.full")
      %c0 = arith.constant 0 : i64
      %c3 = arith.constant 3 : i64
      %c1 = arith.constant 1 : i64
      %src = pl.make_tile addr(0) : !pl.tile<1x64xf32, vec>
      %dst = pl.make_tile addr(256) : !pl.tile<1x64xf32, vec>
      %never = pl.make_tile addr(512) : !pl.tile<1x64xf32, vec>
      scf.for %row = %c0 to %c3 step %c1 : i64 {
        check.trip level(0)
        %1 = arith.constant 4487 : i64
        pl.poll work(%1)
        check.extent
        check.access
        check.follow [%0, %0, %0, %0]
        pl.load %src, %x[%row, %c0]
        pl.call @body(%src, %dst, %never, %n)
        check.before
        pl.sync_all core_type(aiv_only)
        check.after
      }
      check.leave level(0)
      check.extent
      check.access
      check.follow [%0, %0, %0, %0]
      pl.store %never, %x[%n, %c0]
      check.before
      pl.sync_src %c0 set_pipe(v) wait_pipe(s)
      check.finish
    }
  }
}

//= 37 (0,) 3 vf.load_align reads bytes 256 to 287 of Vec memory in 'dst', which an earlier vf.store_align writes, with no vf.mem_bar of mode VST_VLD between them [mem-bar]
//= 39 (0,) 3 vf.reduce_max reduces never-written data from 'never', in lanes 8 to 63 [undefined]
//= 36 (0,) 3 vf.load_align reads bytes 0 to 31 of Vec memory in 'src', and nothing makes it wait for pl.load on pipe MTE2, which writes them [race]
//= 67 (2,) 1 pl.load covers indices 2 to 2 on axis 0 of 'x', whose extent is 2, and so strays to bytes 512 to 767 [bounds]
//= 77 () 1 pl.store covers indices 2 to 2 on axis 0 of 'x', whose extent is 2, and so strays to bytes 512 to 767 [bounds]
//= 79 () 1 event 0 from V to S is still set when the kernel ends [sync]
//= 53 () 1 the constant 1e-08 becomes 0.000000 when printed with six decimals, as the vendor's compiler has been reported to emit it [constant]
//= 18 (0,) 3 vf.update_mask has the negative count -62, which activates all lanes, not none [integer-trap]
//= 77 () 1 pl.store sends global memory never-written data, in bytes 0 to 255 of 'never' [undefined]
