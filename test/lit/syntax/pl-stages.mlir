// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

pl.kernel @stages(%x: !pl.tensor<4xi32>) {
  // CHECK:      pl.stage loop(0) number(1) delay(2) {
  // CHECK-NEXT:   pl.await_stage number(0) lag(-1) set_pipe(fix) wait_pipe(v)
  pl.stage loop(0) number(1) delay(2) {
    pl.await_stage wait_pipe(v) set_pipe(fix) number(0) lag(-1)
  }
  %ring = pl.make_tile_group addrs([0, 32]) : !pl.tile_group<2, !pl.tile<1x8xf32, vec>>
  // CHECK:      check.begin_stage number(0) delay(0){{$}}
  check.begin_stage number(0) delay(0) beats_ago(0)
  // CHECK-NEXT: check.begin_stage number(2) delay(1) after(1) beats_ago(1)
  check.begin_stage number(2) delay(1) after(1) beats_ago(1)
  // CHECK-NEXT: check.wait_event lag(2) event(0) pipe(v)
  check.wait_event lag(2) event(0) pipe(v)
  // CHECK-NEXT: check.descriptor_written %ring label("pl.set_validshape")
  check.descriptor_written %ring label("pl.set_validshape")
  // CHECK-NEXT: check.descriptor_read %x label("pl.load")
  check.descriptor_read %x label("pl.load")
  // CHECK-NEXT: check.slot_taken %ring step(-1)
  check.slot_taken %ring step(-1)
  // CHECK-NEXT: check.set_event event(1) pipe(mte3)
  check.set_event event(1) pipe(mte3)
  // CHECK-NEXT: check.end_stage number(2)
  check.end_stage number(2)
  // CHECK-NEXT: check.end_beat delay(1)
  check.end_beat delay(1)
  %i = arith.constant 1 : i64
  %rows = pl.make_array : !pl.array<4xi64>
  // CHECK: check.variable_access %rows index(%i) offset(0) size(8) label("pl.set_item") writes
  check.variable_access %rows index(%i) offset(0) size(8) label("pl.set_item") writes
}
