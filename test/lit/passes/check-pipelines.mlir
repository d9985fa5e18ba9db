// RUN: pypto-opt %s --check-pipelines | filecheck %s
// RUN: pypto-opt %s --check-pipelines --check-pipelines | filecheck %s
// RUN: pypto-opt %s --check-pipelines --check-races | filecheck %s --check-prefix=RACES
// RUN: pypto-opt %s --pl-structure-control | filecheck %s --check-prefix=SERIAL

// SERIAL-NOT: stage {{loop|number}}
// SERIAL:     pl.sync_block

// RACES-LABEL: @handover
// RACES:       pl.setval {{.*}} {pypto.clients = ["check.races", "check.serial_order"]}
// RACES-NEXT:  check.set_event {{.*}} {pypto.clients = ["check.races"]}
// RACES:       check.end_beat {{.*}} {pypto.clients = ["check.serial_order"]}

// docs:begin
// CHECK-LABEL: @handover
// CHECK:      check.begin_stage number(0) delay(0) after(0)
// CHECK-NEXT: pl.setval
// CHECK-NEXT: check.set_event event(0) pipe(s)
// CHECK-NEXT: check.end_stage number(0)
// CHECK:      pl.section vector
// CHECK:        check.begin_stage number(1) delay(1) after(0)
// CHECK-NEXT:   %[[HAS_TASK:.*]] = pl.get
// CHECK-NEXT:   scf.if %[[HAS_TASK]] {
// CHECK-NEXT:     %[[TASK:.*]] = pl.get %[[QUEUE:.*]] :
// CHECK-NEXT:     check.wait_event lag(0) event(0) pipe(s)
// CHECK-NEXT:     pl.getval %x[%[[TASK]]]
// CHECK:        pl.set %[[QUEUE]], %t
// CHECK-NEXT:   check.end_beat delay(1) after(1) beats_ago(1)
// CHECK-NEXT: }
// CHECK:      pl.for
// CHECK:          pl.getval
// CHECK:      check.end_beat delay(0)
// CHECK-NOT:  pl.sync_block
pl.kernel @handover(%x: !pl.tensor<?xi64>, %n: i64, %one: i64) {
  pl.section cube {
    pl.for %t = %one to %n step %one {
      pl.stage loop(0) number(0) delay(0) {
        pl.setval %x[%t], %t
      }
      pl.sync_block
    }
  }
  pl.section vector {
    pl.for %t = %one to %n step %one {
      pl.sync_block
      pl.stage loop(0) number(1) delay(1) {
        pl.await_stage number(0) lag(0) set_pipe(s) wait_pipe(s)
        %value = pl.getval %x[%t] : i64
      }
    }
  }
}
// docs:end

// A lone stage has no delay, and loses only its barrier.
// CHECK-LABEL: @one_stage
// CHECK:      pl.for
// CHECK-NEXT:   pl.barrier
// CHECK-NEXT: }
pl.kernel @one_stage(%n: i64) {
  pl.section vector {
    pl.for %t = %n to %n step %n {
      pl.stage loop(0) number(0) delay(0) {
        pl.barrier pipe(v)
      }
      pl.sync_block
    }
  }
}

// CHECK-LABEL: @two_stages_on_one_core
// CHECK:      check.unscheduled
// CHECK-NEXT: pl.stage loop(0) number(0)
// CHECK:      pl.sync_block
pl.kernel @two_stages_on_one_core(%n: i64) {
  pl.section vector {
    pl.for %t = %n to %n step %n {
      pl.stage loop(0) number(0) delay(0) { }
      pl.sync_block
      pl.stage loop(0) number(1) delay(1) { }
    }
  }
}

// CHECK-LABEL: @an_event_from_the_future
// CHECK:      pl.await_stage
pl.kernel @an_event_from_the_future(%n: i64) {
  pl.section cube {
    pl.for %t = %n to %n step %n {
      pl.stage loop(0) number(0) delay(0) {
        pl.await_stage number(1) lag(1) set_pipe(v) wait_pipe(fix)
      }
    }
  }
  pl.section vector {
    pl.for %t = %n to %n step %n {
      pl.stage loop(0) number(1) delay(1) { }
    }
  }
}
