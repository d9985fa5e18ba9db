// RUN: pypto-opt %s --simt-rotate-loops | filecheck %s

// docs:begin
// CHECK-LABEL: @one_test
// CHECK:       scf.while () : () -> () {
// CHECK-NEXT:    %more = simt.load
// CHECK-NEXT:    scf.condition(%more)
// CHECK-NEXT:  } do {
// CHECK-NEXT:    simt.nop
simt.func @one_test(%flags: !pl.tensor<4xi1>, %i: i64) max_threads(32) {
  pl.scope "break" {
    pl.loop {
      %more = simt.load %flags[%i] : i1
      scf.if %more {
      } else {
        pl.exit "break"
      }
      simt.nop cycles(1)
    }
  }
}
// docs:end

// CHECK-LABEL: @two_exits
// CHECK:       pl.loop
simt.func @two_exits(%a: i1, %b: i1) max_threads(32) {
  pl.scope "break" {
    pl.loop {
      scf.if %a {
      } else {
        pl.exit "break"
      }
      scf.if %b {
        pl.exit "break"
      }
    }
  }
}

// CHECK-LABEL: @exit_from_the_true_arm
// CHECK:       pl.loop
simt.func @exit_from_the_true_arm(%a: i1) max_threads(32) {
  pl.scope "break" {
    pl.loop {
      scf.if %a {
        pl.exit "break"
      }
    }
  }
}

// CHECK-LABEL: @body_uses_the_test
// CHECK:       pl.loop
simt.func @body_uses_the_test(%flags: !pl.tensor<4xi1>, %i: i64) max_threads(32) {
  pl.scope "break" {
    pl.loop {
      %more = simt.load %flags[%i] : i1
      scf.if %more {
      } else {
        pl.exit "break"
      }
      simt.store %flags[%i], %more
    }
  }
}

// CHECK-LABEL: @covered_exit
// CHECK:       scf.while
// CHECK:         scf.yield
// CHECK-NEXT:  }
// CHECK-NEXT:  debug.cover edge(0)
simt.func @covered_exit(%a: i1) max_threads(32) {
  pl.scope "break" {
    pl.loop {
      scf.if %a {
      } else {
        debug.cover edge(0)
        pl.exit "break"
      }
    }
  }
}
