// RUN: pypto-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect --host-pipeline

pl.kernel @undefined_division(%n: i64) {
  // expected-error @+1 {{'arith.divsi' cannot be lowered}}
  %r = arith.divsi %n, %n : i64
  pl.check_index %r, %n
}

// -----

pl.kernel @half_arithmetic(%half: f16, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{'arith.addf' cannot be run on f16; use pl.convert}}
  %r = arith.addf %half, %half : f16
  %w = pl.convert %r : f32
  pl.setval %x[%n], %w
}

// -----

// expected-error @+1 {{'func.func' cannot be lowered here}}
func.func @function_with_result(%n: i64) -> i64 {
  func.return %n : i64
}

// -----

// expected-error @+1 {{values of type f64 cannot be run}}
pl.vector_function @double_parameter(%d: f64) { }

// -----

pl.kernel @comparison_of_tensors(%x: !pl.tensor<4xi1>, %n: i64) {
  // expected-error @+1 {{'arith.cmpi' takes scalars, not !pl.tensor<4xi1>}}
  %same = arith.cmpi eq, %x, %x : !pl.tensor<4xi1>
  pl.setval %x[%n], %same
}

// -----

pl.kernel @unregistered() {
  // expected-error @+1 {{'foo.bar' cannot be lowered}}
  "foo.bar"() : () -> ()
}
