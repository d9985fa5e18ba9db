// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @arm_of_another_type(%flag: i1, %n: i64) {
  %r = scf.if %flag -> (i64) {
    // expected-error @+1 {{this region must end with 'scf.yield' of (i64)}}
    scf.yield %flag : i1
  } else {
    scf.yield %n : i64
  }
}

// -----

pl.kernel @result_without_else(%flag: i1, %n: i64) {
  // expected-error @+1 {{an 'scf.if' with results needs an else region}}
  %r = scf.if %flag -> (i64) {
    scf.yield %n : i64
  }
}

// -----

pl.kernel @arm_with_argument(%flag: i1) {
  // expected-error @+1 {{the regions of 'scf.if' take no arguments}}
  "scf.if"(%flag) ({ ^entry(%n: i64): scf.yield }, { }) : (i1) -> ()
}

// -----

pl.kernel @while_without_condition(%n: i64) {
  %r = scf.while (%x = %n) : (i64) -> i64 {
    // expected-error @+1 {{this region must end with 'scf.condition' of (i1, i64)}}
    scf.yield %x : i64
  } do {
  ^body(%y: i64):
    scf.yield %y : i64
  }
}

// -----

pl.kernel @while_that_drops_its_value(%flag: i1, %n: i64) {
  %r = scf.while (%x = %n) : (i64) -> i64 {
    scf.condition(%flag) %x : i64
  } do {
  ^body(%y: i64):
    // expected-error @+1 {{this region must end with 'scf.yield' of (i64)}}
    scf.yield
  }
}
