// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @derive_from_an_argument(%x: !vf.reg<f32>, %shadow: !check.shadow) {
  // expected-error @+1 {{'check.derive' needs the result of an op without regions}}
  %derived = check.derive %x[%shadow] : !check.shadow
  func.return
}

// -----

func.func @derive_from_too_few(%x: !vf.reg<f32>, %shadow: !check.shadow) {
  %sum = vf.add %x, %x : !vf.reg<f32>
  // expected-error @+1 {{'check.derive' needs 2 shadows for 'vf.add', but has 1}}
  %derived = check.derive %sum[%shadow] : !check.shadow
  func.return
}

// -----

func.func @follow_without_a_result(%tile: !pl.tile<1x64xf32, vec>, %at: i64, %shadow: !check.shadow) {
  // expected-error @+1 {{'check.follow' needs 1 results for 'vf.load_align', but has 0}}
  check.follow [%shadow, %shadow]
  %x = vf.load_align %tile, %at : !vf.reg<f32>
  func.return
}

// -----

pl.vector_function @follow_nothing() {
  // expected-error @+1 {{'check.follow' needs an op after it}}
  check.follow []
}

// -----

func.func @carry_too_few(%shadow: !check.shadow) {
  // expected-error @+1 {{'check.carry' needs a result for each shadow}}
  %copy = check.carry [%shadow, %shadow] : !check.shadow
  func.return
}

// -----

pl.kernel @follow_of_a_barrier() {
  // expected-error @+1 {{'check.follow' cannot follow 'pl.barrier', which touches no memory}}
  check.follow []
  pl.barrier pipe(all)
}
