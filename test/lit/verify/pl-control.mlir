// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @zero_step(%n: i64) {
  %c0 = arith.constant 0 : i64
  // expected-error @+1 {{has step 0, but in a kernel the step of pl.range must be in [1, 9223372036854775807]}}
  pl.for %i = %n to %n step %c0 { }
}

// -----

pl.vector_function @negative_start(%n: i64) {
  %cm1 = arith.constant -1 : i64
  %c1 = arith.constant 1 : i64
  // expected-error @+1 {{has start -1, but in a vector function the start of pl.range must be in [0, 65535]}}
  pl.for %i = %cm1 to %n step %c1 { }
}

// -----

pl.vector_function @stop_past_16_bits() {
  %c0 = arith.constant 0 : i64
  %c65536 = arith.constant 65536 : i64
  %c1 = arith.constant 1 : i64
  // expected-error @+1 {{has stop 65536}}
  pl.for %i = %c0 to %c65536 step %c1 { }
}

// -----

pl.vector_function @last_increment_past_16_bits() {
  %c0 = arith.constant 0 : i64
  %c65535 = arith.constant 65535 : i64
  %c2 = arith.constant 2 : i64
  // expected-error @+1 {{reaches 65536 with its last increment}}
  pl.for %i = %c0 to %c65535 step %c2 { }
}

// -----

pl.kernel @last_increment_past_64_bits() {
  %c0 = arith.constant 0 : i64
  %c9223372036854775807 = arith.constant 9223372036854775807 : i64
  %c2 = arith.constant 2 : i64
  // expected-error @+1 {{reaches 9223372036854775808 with its last increment}}
  pl.check_range %c0, %c9223372036854775807, %c2
}

// -----

pl.kernel @counter_left_out(%n: i64) {
  // expected-error @+1 {{needs one i64 block argument, its counter}}
  "pl.for"(%n, %n, %n) ({
    ^bb0:
  }) : (i64, i64, i64) -> ()
}

// -----

pl.kernel @loop_with_argument() {
  // expected-error @+1 {{'pl.loop' takes no block arguments}}
  "pl.loop"() ({
    ^bb0(%i: i64):
  }) : () -> ()
}

// -----

pl.kernel @exit_without_scope() {
  pl.scope "continue" {
    // expected-error @+1 {{is not inside a 'pl.scope' labelled "break"}}
    pl.exit "break"
  }
}

// -----

pl.kernel @exit_from_scf_loop(%n: i64) {
  pl.scope "break" {
    scf.for %i = %n to %n step %n : i64 {
      // expected-error @+1 {{cannot leave this 'scf.for'; use 'pl.for' or 'pl.loop'}}
      pl.exit "break"
    }
  }
}

// -----

pl.kernel @exit_from_if_with_result(%flag: i1, %n: i64) {
  pl.scope "break" {
    %r = scf.if %flag -> (i64) {
      // expected-error @+1 {{cannot leave this 'scf.if'}}
      pl.exit "break"
      scf.yield %n : i64
    } else {
      scf.yield %n : i64
    }
  }
}

// -----

pl.kernel @code_after_exit() {
  pl.scope "break" {
    // expected-error @+1 {{must end its block}}
    pl.exit "break"
    pl.barrier pipe(all)
  }
}

// -----

pl.kernel @zero_cell() {
  // expected-error @+1 {{cannot make a cell; use 'pl.cell'}}
  %r = pl.zero : !pl.cell<i64>
}

// -----

pl.kernel @cell_as_value(%flag: i1) {
  // expected-error @+1 {{is used by 'arith.select'; read it with 'pl.get' first}}
  %v = pl.cell : !pl.cell<i64>
  %r = arith.select %flag, %v, %v : !pl.cell<i64>
}

// -----

func.func @cell_parameter(%variable: !pl.cell<i64>) {
  // expected-error @+1 {{needs a cell that comes straight from 'pl.cell'}}
  %r = pl.get %variable : i64
  func.return
}

// -----

pl.kernel @value_of_other_type(%word: i32) {
  %v = pl.cell : !pl.cell<i64>
  // expected-error @+1 {{needs i64 for its value, but got i32}}
  pl.set %v, %word
}
