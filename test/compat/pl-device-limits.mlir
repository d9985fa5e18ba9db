// Forms that the hardware rules out. The frontend refuses them, but stored IR may hold them.
pl.kernel @limits(%out: !pl.tensor<1xi64>, %flags: i1) {
  pl.section cube {
    %c0 = arith.constant 0 : i64
    pl.set_cross_core %c0 pipe(v)
  }
  pl.section vector {
    %c0 = arith.constant 0 : i64
    %c9 = arith.constant 9 : i64
    pl.wait_cross_core %c0 pipe(s)
    pl.setval %out[%c0], %c9
    scf.if %flags {
      pl.sync_src %c9 set_pipe(v) wait_pipe(s)
    }
  }
}
//> kernel(out := zeros(1, int64), False)
//> assert out[0] == 9
//> with raises(KernelError, match="event_id 9 is out of range"): kernel(out, True)
