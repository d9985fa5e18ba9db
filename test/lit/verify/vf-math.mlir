// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @exp_of_bf16(%x: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.exp' does not take bf16 (pl.DT_BF16); use one of f16, f32}}
  %r = vf.exp %x : !vf.reg<bf16>
  func.return
}
