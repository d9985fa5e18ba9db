// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @quirks(
pl.vector_function @quirks(%b32: !vf.mask<b32>) {
  // CHECK: check.quirk kind(idle_cast)
  check.quirk kind(idle_cast)
  // CHECK: check.track_lanes slot(0) lanes(64)
  check.track_lanes slot(0) lanes(64)
  // CHECK: check.track_lanes active(%b32) sources([0]) label("vf.max") starts slot(1) lanes(64)
  check.track_lanes active(%b32) sources([0]) label("vf.max") starts slot(1) lanes(64)
  // CHECK: check.track_lanes active(%b32) sources([0, 1]) kept(0) ends slot(2) lanes(64)
  check.track_lanes active(%b32) sources([0, 1]) kept(0) ends slot(2) lanes(64)
  // CHECK: check.reduced_lanes active(%b32) label("vf.reduce_sum") slot(2) lanes(64)
  check.reduced_lanes active(%b32) label("vf.reduce_sum") slot(2) lanes(64)
}

// CHECK-LABEL: @accesses(
pl.vector_function @accesses(%t: !pl.tile<1x64xui32, vec>, %n: i64, %index: !vf.reg<ui32>) {
  %log = check.open_log [%t][%n, %n, %n] sites(3) : !check.log
  // CHECK: check.run_access %log, %t, %n reduced site(0)
  check.run_access %log, %t, %n reduced site(0) label("vf.load_align") lanes(64) unit(4) tiles([0])
  // CHECK: check.indexed_access %log, %t, %index steers site(1)
  check.indexed_access %log, %t, %index steers site(1) label("vf.gather") lanes(64) unit(4) tiles([0])
  // CHECK: check.run_access {{.*}} writes ahead
  check.run_access %log, %t, %n site(2) label("vf.store_align") lanes(64) unit(4) tiles([0]) writes ahead
}
