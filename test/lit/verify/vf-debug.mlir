// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @dump_of_a_scalar(%n: i64) {
  // expected-error @+1 {{'vf.dump' needs a register or a mask, but got i64; use pl.printf for a scalar}}
  vf.dump %n
  func.return
}

// -----

func.func @dump_of_a_vector(%v: vector<4xf32>) {
  // expected-error @+1 {{'vf.dump' needs a mask, but got vector<4xf32>}}
  vf.dump %v
  func.return
}
