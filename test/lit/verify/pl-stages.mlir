// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @negative_delay() {
  // expected-error @+1 {{has delay -1, but it must be in [0, 63]}}
  pl.stage loop(0) number(0) delay(-1) { }
}

// -----

pl.kernel @too_many_stages() {
  // expected-error @+1 {{has number 256, but it must be in [0, 255]}}
  check.end_stage number(256)
}

// -----

pl.kernel @stage_with_an_argument() {
  // expected-error @+1 {{takes no block arguments}}
  "pl.stage"() <{loop = #builtin.int<0>, number = #builtin.int<0>, delay = #builtin.int<0>}> ({
  ^bb0(%task: i64):
  }) : () -> ()
}

// -----

pl.kernel @event_outside_a_stage() {
  // expected-error @+1 {{expects parent op 'pl.stage'}}
  pl.await_stage number(0) lag(0) set_pipe(fix) wait_pipe(v)
}

// -----

pl.kernel @event_on_all_pipes() {
  // expected-error @+1 {{needs a single pipe, not ALL}}
  check.set_event event(0) pipe(all)
}

// -----

pl.kernel @two_steps() {
  %ring = pl.make_tile_group addrs([0, 32]) : !pl.tile_group<2, !pl.tile<1x8xf32, vec>>
  // expected-error @+1 {{has step 2, but it must be -1, 0 or 1}}
  check.slot_taken %ring step(2)
}

// -----

pl.kernel @no_bytes() {
  %rows = pl.make_array : !pl.array<4xi64>
  // expected-error @+1 {{needs one or more of the first}}
  check.variable_access %rows offset(0) size(0) label("pl.get_item")
}
