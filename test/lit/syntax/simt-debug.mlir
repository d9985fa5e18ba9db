// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

simt.func @thread(%x: !pl.tensor<64xf32>, %n: i64, %fits: i1) max_threads(32) {
  // CHECK: simt.printf [%n] format("%d") located
  simt.printf [%n] format("%d") located
  // CHECK-NEXT: simt.pto_assert %fits[%n] source("n < 4") format("%d")
  simt.pto_assert %fits[%n] source("n < 4") format("%d")
  // CHECK-NEXT: simt.dump_data %x[][] flag("x")
  simt.dump_data %x[][] flag("x")
}

simt.func @warp(%x: !pl.tensor<64xf32>, %n: i64, %lanes: i32) max_threads(32) vectorized {
  %i = simt.ramp %n stride(1) : vector<32xi64>
  %fits = simt.in_mask %lanes : vector<32xi1>
  // CHECK: simt.printf [%i, %n] active(%lanes) format("%d %d")
  simt.printf [%i, %n] active(%lanes) format("%d %d")
  // CHECK-NEXT: simt.pto_assert %fits[] active(%lanes) source("fits")
  simt.pto_assert %fits[] active(%lanes) source("fits")
  // CHECK-NEXT: check.thread_assert %fits active(%lanes)
  check.thread_assert %fits active(%lanes)
  // CHECK-NEXT: simt.dump_data %x[%i][%n] active(%lanes)
  simt.dump_data %x[%i][%n] active(%lanes)
}
