// RUN: pypto-opt %s --check-races | filecheck %s
// RUN: pypto-opt %s --check-races --check-races | filecheck %s

!tensor = !pl.tensor<16x16xf32>

// docs:begin
// CHECK-LABEL: @copy
// CHECK:      check.outputs [%y]
// CHECK:      pl.load {{.*}} {pypto.clients = ["check.races"]}
// CHECK-NEXT: pl.barrier pipe(all) {pypto.clients = ["check.races"]}
// CHECK-NEXT: pl.store {{.*}} {pypto.clients = ["check.races"]}
pl.kernel @copy(%x: !tensor, %y: !tensor, %n: i64) {
  pl.section vector {
    %tile = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
    pl.load %tile, %x[%n, %n]
    pl.barrier pipe(all)
    pl.store %tile, %y[%n, %n]
  }
}
// docs:end

// CHECK-LABEL: @vector
// CHECK-NOT:  pypto.clients
// CHECK:      pl.section vector {
// CHECK-NEXT:   check.outputs [%y, %z]
// CHECK-NEXT:   pl.make_tile addr(0) :
// CHECK-NEXT:   pl.load {{.*}} {pypto.clients = ["check.races"]}
// CHECK-NEXT:   pl.barrier pipe(all) {pypto.clients = ["check.races"]}
// CHECK-NEXT:   arith.select %c, %y, %z :
// CHECK-NEXT:   pl.store {{.*}} {pypto.clients = ["check.races"]}
// CHECK-NEXT:   pl.wait_cross_core {{.*}} {pypto.clients = ["check.races"]}
// CHECK-NEXT:   pl.sync_all {{.*}} {pypto.clients = ["check.races"]}
// CHECK-NEXT: }
pl.kernel @vector(%x: !tensor, %y: !tensor, %z: !tensor, %n: i64, %c: i1) {
  pl.section vector {
    %tile = pl.make_tile addr(0) : !pl.tile<1x8xf32, vec>
    pl.load %tile, %x[%n, %n]
    pl.barrier pipe(all)
    %either = arith.select %c, %y, %z : !tensor
    pl.store %tile, %either[%n, %n]
    pl.wait_cross_core %n pipe(v) sync_mode(inter_block)
    pl.sync_all core_type(aiv_only)
  }
}

// Once one op has a phase, all that use Acc are followed.
// CHECK-LABEL: @phases
// CHECK-COUNT-2: pl.store {{.*}} {pypto.clients = ["check.phases", "check.races"]}
pl.kernel @phases(%y: !tensor, %n: i64) {
  pl.section cube {
    %acc = pl.make_tile addr(0) : !pl.tile<16x16xf32, acc>
    pl.store %acc, %y[%n, %n]
    pl.store %acc, %y[%n, %n] phase(final)
  }
}

// CHECK-LABEL: @leftovers
// CHECK-SAME: pypto.clients = ["check.set_flags", "check.held_mutexes"]
pl.kernel @leftovers(%n: i64) {
  pl.section vector {
    pl.sync_src %n set_pipe(mte2) wait_pipe(v)
    pl.mutex_lock %n pipe(v)
  }
}

// CHECK-LABEL: @logged
// CHECK: check.close_log %log {pypto.clients = ["check.races"]}
pl.vector_function @logged() {
  %log = check.open_log [][] sites(0) : !check.log
  check.close_log %log
}

// CHECK-LABEL: @tickets
// CHECK:       pl.atomic_add {{.*}} {pypto.clients = ["check.atomics", "check.races"]}
pl.kernel @tickets(%x: !pl.tensor<2xi64>, %n: i64) {
  pl.section vector {
    %ticket = pl.atomic_add %x[%n], %n : i64
    pl.setval %x[%ticket], %n
  }
}

// CHECK-LABEL: @sums
// CHECK:       pl.atomic_add {{.*}} {pypto.clients = ["check.races"]}
pl.kernel @sums(%x: !pl.tensor<2xi64>, %n: i64) {
  pl.section vector {
    %dropped = pl.atomic_add %x[%n], %n : i64
  }
}

// A list may lead to any buffer, so every read is recorded.
// CHECK-LABEL: @writes_through_a_list
// CHECK-NOT:   check.outputs
pl.kernel @writes_through_a_list(%list: !pl.ptr<i64>, %n: i64) {
  pl.section vector {
    %entry = pl.dynamic_input_ptr %list, %n : !pl.ptr<i64>
    %view = pl.make_tensor %entry[][] : !pl.tensor<2xi64>
    pl.setval %view[%n], %n
  }
}

// CHECK-LABEL: @twins
// CHECK-SAME: pypto.clients = ["check.twins"]
pl.kernel @twins() {
  pl.section cube {
    %block = pl.get_block_idx : i64
  }
  pl.section vector {
  }
}

// CHECK-LABEL: @told_apart
// CHECK-NOT:   check.twins
pl.kernel @told_apart() {
  pl.section cube {
  }
  pl.section vector {
    %half = pl.get_subblock_idx : i64
  }
}

simt.func @count(%y: !pl.tensor<8xi32>, %n: i64, %k: i32) max_threads(32) {
  %old = simt.atomic %y[%n], %k kind(add) : i32
}

// A scalar atomic beside those of threads may hand data to them, or take it from them.
// CHECK-LABEL: @threads
// CHECK:      check.outputs [%y]
// CHECK-NEXT: simt.launch {{.*}} {pypto.clients = ["check.thread_races"]}
// CHECK-NEXT: pl.atomic_load {{.*}} {pypto.clients = ["check.atomics", "check.thread_flags", "check.races"]}
pl.kernel @threads(%y: !pl.tensor<8xi32>, %n: i64, %k: i32) {
  pl.section vector {
    simt.launch @count(%y, %n, %k) threads(%n, %n, %n)
    %seen = pl.atomic_load %y[%n] : i32
    pl.setval %y[%n], %seen
  }
}
