// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @stepped(
simt.func @stepped(%value: f32, %mask: i32) max_threads(32) {
  // CHECK: debug.statement number(1)
  debug.statement number(1)
  // CHECK: debug.breakpoint
  debug.breakpoint
  // CHECK: debug.spill %value word(4)
  debug.spill %value word(4)
  // CHECK: debug.spill %value active(%mask) word(4)
  debug.spill %value active(%mask) word(4)
  // CHECK: debug.bind word(2) binding(7)
  debug.bind word(2) binding(7)
  // CHECK: debug.statement active(%mask) number(2)
  debug.statement active(%mask) number(2)
}
