// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @exp_of_bf16(%x: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.exp' does not take bf16 (pl.DT_BF16); use one of f16, f32}}
  %r = vf.exp %x : !vf.reg<bf16>
  func.return
}

// -----

func.func @div_of_i8(%i8: !vf.reg<i8>) {
  // expected-error @+1 {{'vf.div' does not take i8}}
  %r = vf.div %i8, %i8 : !vf.reg<i8>
  func.return
}

// -----

func.func @sqrt_of_bf16(%bf16: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.sqrt' does not take bf16}}
  %r = vf.sqrt %bf16 : !vf.reg<bf16>
  func.return
}

// -----

func.func @ln_of_bf16(%bf16: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.ln' does not take bf16}}
  %r = vf.ln %bf16 : !vf.reg<bf16>
  func.return
}

// -----

func.func @log2_of_bf16(%bf16: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.log2' does not take bf16}}
  %r = vf.log2 %bf16 : !vf.reg<bf16>
  func.return
}

// -----

func.func @log10_of_bf16(%bf16: !vf.reg<bf16>) {
  // expected-error @+1 {{'vf.log10' does not take bf16}}
  %r = vf.log10 %bf16 : !vf.reg<bf16>
  func.return
}
