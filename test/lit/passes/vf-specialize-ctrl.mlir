// RUN: pypto-opt %s --split-input-file --vf-specialize-ctrl | filecheck %s

// The hint holds a mask of the known bits, and their values, as signed numbers:
//
//   1153202979583557640    0x1001000000000008, CTRL at launch
//   1162210178838298632    with bit 53 set
//   1152921504606846984    with bit 48 clear
//   -9007199254740993      every bit but 53

// With no write anywhere, even a function that is never called knows CTRL.
// CHECK: @never_written() attributes {hint.ctrl = array<i64: -1, 1153202979583557640>}
pl.vector_function @never_written() { }

// -----

// docs:begin
// CHECK: @wraps() attributes {hint.ctrl = array<i64: -1, 1153202979583557640>}
// CHECK: @saturates() attributes {hint.ctrl = array<i64: -1, 1162210178838298632>}
pl.vector_function @wraps() { }
pl.vector_function @saturates() { }
pl.kernel @straight_line() {
  %one = arith.constant 1 : i64
  pl.call @wraps()
  pl.set_ctrl %one start(53) end(53)
  pl.call @saturates()
}
// docs:end

// CHECK: @called_both_ways() attributes {hint.ctrl = array<i64: -9007199254740993, 1153202979583557640>}
// CHECK: @called_by_two_kernels() attributes {hint.ctrl = array<i64: -9007199254740993, 1153202979583557640>}
// CHECK: @after_restoring() attributes {hint.ctrl = array<i64: -1, 1153202979583557640>}
pl.vector_function @called_both_ways() { }
pl.vector_function @called_by_two_kernels() { }
pl.vector_function @after_restoring() { }
pl.kernel @several_calls() {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  pl.call @called_both_ways()
  pl.set_ctrl %one start(53) end(53)
  pl.call @called_both_ways()
  pl.call @called_by_two_kernels()
  pl.set_ctrl %zero start(53) end(53)
  pl.call @after_restoring()
}

pl.kernel @never_writes() {
  pl.call @called_by_two_kernels()
}

// A write changes only its field, and takes only the low bits of its value: 0b1101 gives bit 59 a
// one and bit 60 a zero, which makes 0x0801000000000008. Then bit 60 alone is lost.
// CHECK: @after_a_wide_value() attributes {hint.ctrl = array<i64: -1, 576742227280134152>}
// CHECK: @after_a_run_time_value() attributes {hint.ctrl = array<i64: -1152921504606846977, 576742227280134152>}
// CHECK: @known_again() attributes {hint.ctrl = array<i64: -1, 1153202979583557640>}
pl.vector_function @after_a_wide_value() { }
pl.vector_function @after_a_run_time_value() { }
pl.vector_function @known_again() { }
pl.kernel @partial_writes(%n: i64) {
  %wide = arith.constant 13 : i64
  %negative = arith.constant -2 : i64
  pl.set_ctrl %wide start(59) end(60)
  pl.call @after_a_wide_value()
  pl.set_ctrl %n start(60) end(60)
  pl.call @after_a_run_time_value()
  pl.set_ctrl %negative start(59) end(60)
  pl.call @known_again()
}

// CHECK: @in_the_branch() attributes {hint.ctrl = array<i64: -1, 1162210178838298632>}
// CHECK: @after_the_branch() attributes {hint.ctrl = array<i64: -9007199254740993, 1153202979583557640>}
pl.vector_function @in_the_branch() { }
pl.vector_function @after_the_branch() { }
pl.kernel @branch(%flag: i1) {
  %one = arith.constant 1 : i64
  scf.if %flag {
    pl.set_ctrl %one start(53) end(53)
    pl.call @in_the_branch()
  }
  pl.call @after_the_branch()
}

// The next trip sees the write. One that repeats a bit's value loses nothing.
// CHECK: @before_the_write() attributes {hint.ctrl = array<i64: -9007199254740993, 1153202979583557640>}
// CHECK: @after_the_loop() attributes {hint.ctrl = array<i64: -9007199254740993, 1153202979583557640>}
pl.vector_function @before_the_write() { }
pl.vector_function @after_the_loop() { }
pl.kernel @loop(%n: i64, %flag: i1) {
  %one = arith.constant 1 : i64
  scf.for %i = %n to %n step %n : i64 {
    pl.call @before_the_write()
    pl.set_ctrl %one start(48) end(48)
    scf.if %flag {
      pl.set_ctrl %one start(53) end(53)
    }
  }
  pl.call @after_the_loop()
}

// CHECK: @after_the_scope() attributes {hint.ctrl = array<i64: -9007199254740993, 1153202979583557640>}
pl.vector_function @after_the_scope() { }
pl.kernel @exit_skips_the_restoring_write(%flag: i1) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  pl.scope "return" {
    pl.set_ctrl %one start(53) end(53)
    scf.if %flag {
      pl.exit "return"
    }
    pl.set_ctrl %zero start(53) end(53)
  }
  pl.call @after_the_scope()
}

// CHECK: @beside_a_cube_core() attributes {hint.ctrl = array<i64: -1, 1152921504606846984>}
pl.vector_function @beside_a_cube_core() { }
pl.kernel @each_core_has_its_own(%n: i64) {
  pl.section cube {
    pl.set_ctrl %n start(53) end(53)
  }
  pl.section vector {
    %zero = arith.constant 0 : i64
    pl.set_ctrl %zero start(48) end(48)
    pl.call @beside_a_cube_core()
  }
}

// Two sections of one kind run one after the other.
// CHECK: @in_a_second_section() attributes {hint.ctrl = array<i64: -1, 1162210178838298632>}
pl.vector_function @in_a_second_section() { }
pl.kernel @not_yet_split() {
  %one = arith.constant 1 : i64
  pl.section vector {
    pl.set_ctrl %one start(53) end(53)
  }
  pl.section vector {
    pl.call @in_a_second_section()
  }
}

// A fragment may be entered with any CTRL.
// CHECK: @called_by_a_fragment() attributes {hint.ctrl = array<i64: 0, 0>}
// CHECK: func.func @fragment() {
pl.vector_function @called_by_a_fragment() { }
func.func @fragment() {
  pl.call @called_by_a_fragment()
  func.return
}
