// RUN: pypto-opt %s -p check-portability,check-traps,check-hazards,check-loops,check-extents | pypto-opt | filecheck %s
// RUN: pypto-opt %s -p 'check-hazards{silent=true}' | filecheck %s --check-prefix=SILENT
// RUN: pypto-opt %s -p check-portability,check-traps,check-drop-settled | filecheck %s --check-prefix=REPEAT

// SILENT-NOT: check.

// CHECK-LABEL: @divides
// CHECK-NOT:  check.trip
// CHECK:      check.thread_portable %settled, %{{.*}} ambiguity(integer_division)
// CHECK:      check.thread_portable %open, %{{.*}} ambiguity(integer_division)
// CHECK-NOT:  check.leave

// REPEAT-NOT: check.thread_portable %settled
// REPEAT:     check.thread_portable %open
// REPEAT-NOT: pypto.clients
simt.func @divides(%x: !pl.tensor<8xi64>, %n: i64) max_threads(32) {
  scf.for %i = %n to %n step %n : i64 {
    %settled = pl.mod %i, %n {ambiguous.integer_division} : i64
    %element = simt.load %x[%settled] : i64
    %open = pl.mod %element, %n {ambiguous.integer_division} : i64
  }
}
simt.func @waits() max_threads(32) {
  simt.barrier scope(block)
}
simt.func @shuffles(%k: i32) max_threads(32) {
  %other = simt.shuffle %k, %k, %k kind(xor) : i32
}

// CHECK-LABEL: @launches
// CHECK-NEXT: @divides{{.*}} {pypto.clients = ["check.thread_indices"]}
// CHECK-NEXT: @waits{{.*}} {pypto.clients = ["check.thread_barriers", "check.thread_indices"]}
// CHECK-NEXT: @shuffles{{.*}} {pypto.clients = ["check.thread_traps", "check.thread_indices"]}
pl.kernel @launches(%x: !pl.tensor<8xi64>, %n: i64, %k: i32) {
  simt.launch @divides(%x, %n) threads(%n, %n, %n)
  simt.launch @waits() threads(%n, %n, %n)
  simt.launch @shuffles(%k) threads(%n, %n, %n)
}
