// RUN: pypto-opt %s --simt-insert-polls | filecheck %s

!flags = !pl.tensor<4xi32>

// docs:begin
// The count of the trips steers nothing.
// CHECK-LABEL: @wait_for_a_flag
// CHECK:       simt.atomic {{.*}} polled
// CHECK:       %[[NO:.*]] = arith.constant false
// CHECK-NEXT:  simt.poll %[[NO]]
// CHECK:       %[[YES:.*]] = arith.constant true
// CHECK-NEXT:  simt.poll %[[YES]]
simt.func @wait_for_a_flag(%flags: !flags, %i: i64, %zero: i32, %one: i32) max_threads(64) {
  %trips = scf.while (%n = %zero) : (i32) -> i32 {
    %flag = simt.atomic %flags[%i], %zero kind(add) : i32
    %is_clear = arith.cmpi eq, %flag, %zero : i32
    scf.condition(%is_clear) %n : i32
  } do {
  ^bb0(%count: i32):
    %next = arith.addi %count, %one : i32
    scf.yield %next : i32
  }
}
// docs:end

// CHECK-LABEL: @give_up_in_the_end
// CHECK:       %[[CHANGED:.*]] = arith.cmpi ne, %count, %next
// CHECK-NEXT:  simt.poll %[[CHANGED]]
simt.func @give_up_in_the_end(%zero: i32, %one: i32, %limit: i32) max_threads(64) {
  %trips = scf.while (%n = %zero) : (i32) -> i32 {
    %more = arith.cmpi slt, %n, %limit : i32
    scf.condition(%more) %n : i32
  } do {
  ^bb0(%count: i32):
    simt.nop cycles(10)
    %next = arith.addi %count, %one : i32
    scf.yield %next : i32
  }
}

// CHECK-LABEL: @plain_reads
// CHECK:       simt.barrier scope(block) polled
// CHECK:       simt.poll
simt.func @plain_reads(%flags: !pl.tensor<4xi1>, %i: i64) max_threads(64) {
  scf.while () : () -> () {
    %more = simt.load %flags[%i] : i1
    scf.condition(%more)
  } do {
    simt.barrier scope(block)
    scf.yield
  }
}

// CHECK-LABEL: @count_and_add
// CHECK-NOT:   poll
simt.func @count_and_add(%flags: !flags, %i: i64, %one: i32, %limit: i32) max_threads(64) {
  %trips = scf.while (%n = %one) : (i32) -> i32 {
    %more = arith.cmpi slt, %n, %limit : i32
    scf.condition(%more) %n : i32
  } do {
  ^bb0(%count: i32):
    %unused = simt.atomic %flags[%i], %one kind(add) : i32
    %next = arith.addi %count, %one : i32
    scf.yield %next : i32
  }
}

// CHECK-LABEL: @back_off_in_a_wait
// CHECK-NOT:   simt.poll
// CHECK:       simt.fence
// CHECK:       simt.poll
simt.func @back_off_in_a_wait(%more: i1, %one: i32, %limit: i32) max_threads(64) {
  scf.while () : () -> () {
    scf.condition(%more)
  } do {
    %trips = scf.while (%n = %one) : (i32) -> i32 {
      %is_early = arith.cmpi slt, %n, %limit : i32
      scf.condition(%is_early) %n : i32
    } do {
    ^bb0(%count: i32):
      simt.nop cycles(10)
      %next = arith.addi %count, %one : i32
      scf.yield %next : i32
    }
    simt.fence scope(grid)
    scf.yield
  }
}

// CHECK-LABEL: @wait_in_a_wait
// CHECK:       %[[GOES_ON:.*]] = arith.cmpi eq, %flag, %zero
// CHECK-NEXT:  scf.if %[[GOES_ON]] {
// CHECK-NEXT:    simt.poll
simt.func @wait_in_a_wait(%flags: !flags, %more: i1, %i: i64, %zero: i32) max_threads(64) {
  scf.while () : () -> () {
    scf.condition(%more)
  } do {
    %last = scf.while (%seen = %zero) : (i32) -> i32 {
      %is_clear = arith.cmpi eq, %seen, %zero : i32
      scf.condition(%is_clear) %seen : i32
    } do {
    ^bb0(%old: i32):
      %flag = simt.atomic %flags[%i], %zero kind(add) : i32
      scf.yield %flag : i32
    }
    scf.yield
  }
}
