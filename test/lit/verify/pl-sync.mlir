// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @cube_pipe_on_vector_core() {
  pl.section vector {
    // expected-error @+1 {{names pipe M, which a vector core lacks; it has S, V, MTE2, MTE3}}
    pl.barrier pipe(m)
  }
}

// -----

pl.kernel @flag_for_all_pipes(%n: i64) {
  // expected-error @+1 {{needs a single pipe, not ALL}}
  pl.sync_src %n set_pipe(all) wait_pipe(v)
}

// -----

pl.kernel @event_too_large() {
  %c16 = arith.constant 16 : i64
  // expected-error @+1 {{has event_id 16, but it must be in [0, 15]}}
  pl.sync_dst %c16 set_pipe(mte2) wait_pipe(v)
}

// -----

pl.kernel @mutex_too_large() {
  %c32 = arith.constant 32 : i64
  // expected-error @+1 {{has mutex_id 32, but it must be in [0, 31]}}
  pl.mutex_lock %c32 pipe(v)
}

// -----

pl.kernel @pipe_waits_for_itself(%n: i64) {
  // expected-error @+1 {{has V on both sides}}
  pl.sync_src %n set_pipe(v) wait_pipe(v)
}

// -----

pl.kernel @no_such_flag(%n: i64) {
  pl.section cube {
    // expected-error @+1 {{has no flag from S to M on a cube core}}
    pl.sync_src %n set_pipe(s) wait_pipe(m)
  }
}
