// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

pl.kernel @printing(%n: i32, %f: f32, %fits: i1) {
  // CHECK: pl.printf [%n, %f] format("%d: %8.3f\0A") located
  pl.printf [%n, %f] format("%d: %8.3f\n") located
  // CHECK: pl.printf [] format("caf\C3\A9")
  pl.printf [] format("café")
  // CHECK: pl.pto_assert %fits[] source("n < 4")
  pl.pto_assert %fits[] source("n < 4")
  // CHECK: pl.pto_assert %fits[%n] source("n < 4") format("%d") located
  pl.pto_assert %fits[%n] source("n < 4") format("%d") located
  // CHECK: pl.trap
  pl.trap
}

// CHECK: pl.kernel @failing(%status: i64) auto_mutex aicpu {
pl.kernel @failing(%status: i64) auto_mutex aicpu {
  // CHECK: pl.check_status %status
  pl.check_status %status
}

pl.kernel @dumping(%x: !pl.tensor<4x8xf16>, %p: !pl.ptr<f16>, %i: i64) {
  // CHECK: pl.printf [%p] format("%p")
  pl.printf [%p] format("%p")
  // CHECK: pl.dump_data %x[][] as_stored
  pl.dump_data %x[][] as_stored
  // CHECK: pl.dump_data %x[%i, %i][%i, %i] flag("x") accumulator located
  pl.dump_data %x[%i, %i][%i, %i] flag("x") accumulator located
}

pl.vector_function @among_registers(%tile: !pl.tile<1x64xf32, vec>, %n: i32, %fits: i1) {
  // CHECK: pl.printf [%n] format("%d")
  pl.printf [%n] format("%d")
  // CHECK: pl.pto_assert %fits[] source("fits")
  pl.pto_assert %fits[] source("fits")
  // CHECK: pl.dump_data %tile[][]
  pl.dump_data %tile[][]
}
