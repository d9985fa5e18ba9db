// RUN: pypto-opt %s --simt-vectorize --simt-split-at-barriers | filecheck %s

!row = !pl.tile<1x64xf32, vec>

// docs:begin
// CHECK-LABEL: @exchange
// CHECK-NEXT:  simt.resume_point
// CHECK:       scf.if
// CHECK:         %own = simt.load
// CHECK-NEXT:    simt.spill %own slot(0)
// CHECK-NEXT:    simt.barrier scope(block) resume_at(1)
// CHECK:       scf.if
// CHECK-DAG:     %[[I:.*]] = simt.ramp %first
// CHECK-DAG:     %[[OWN:.*]] = simt.reload slot(0) : vector<32xf32>
// CHECK:         simt.store %tile[%row, %[[I]]], %[[OWN]]
simt.func @exchange(%tile: !row, %row: i64, %first: i64) max_threads(64) {
  %i = simt.ramp %first stride(1) : i64
  %own = simt.load %tile[%row, %i] : f32
  simt.barrier scope(block)
  simt.store %tile[%row, %i], %own
}
// docs:end

// The counter lives in one slot, and the warp resumes at the head of the loop.
// CHECK-LABEL: @in_a_loop
// CHECK-NOT:   scf.while
// CHECK:       simt.spill %n slot(0)
// CHECK:       simt.reload slot(0)
// CHECK:       simt.spill %next slot(0)
// CHECK-NEXT:  simt.barrier scope(block) resume_at(1)
simt.func @in_a_loop(%n: i64) max_threads(64) {
  %end = scf.while (%k = %n) : (i64) -> i64 {
    %more = arith.cmpi slt, %k, %n : i64
    scf.condition(%more) %k : i64
  } do {
  ^bb0(%old: i64):
    simt.barrier scope(block)
    %next = arith.addi %old, %n : i64
    scf.yield %next : i64
  }
}

// A back edge that does not leave the function makes the dispatch a loop.
// CHECK-LABEL: @jumps_back
// CHECK-NEXT:  %[[POINT:.*]] = simt.resume_point
// CHECK-NEXT:  scf.while (%{{.*}} = %[[POINT]])
simt.func @jumps_back(%more: i1) max_threads(64) {
  scf.while () : () -> () {
    scf.condition(%more)
  } do {
    simt.barrier scope(block)
    simt.fence scope(block)
    scf.yield
  }
}

// CHECK-LABEL: @no_barrier
// CHECK-NEXT:  simt.fence
simt.func @no_barrier() max_threads(64) {
  simt.fence scope(grid)
}
