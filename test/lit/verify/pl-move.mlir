// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @dtypes_differ(%h: !pl.tile<16x32xf16, vec>, %t: !pl.tile<16x32xf32, vec>) {
  // expected-error @+1 {{dst holds f16 and src f32}}
  pl.move %h, %t[]
  func.return
}

// -----

func.func @one_offset(%nz: !pl.tile<16x32xf32, vec, layout = nz>, %t: !pl.tile<16x32xf32, vec>, %n: i64) {
  // expected-error @+1 {{takes [row, column], not 1 values}}
  pl.move %nz, %t[%n]
  func.return
}

// -----

func.func @insert_without_offset(%t: !pl.tile<16x32xf32, vec>) {
  // expected-error @+1 {{takes [row, column], not 0 values}}
  pl.insert %t, %t[]
  func.return
}

// -----

func.func @negative_offset(%nz: !pl.tile<16x32xf32, vec, layout = nz>, %t: !pl.tile<16x32xf32, vec>, %n: i64) {
  %cm1 = arith.constant -1 : i64
  // expected-error @+1 {{offsets must be non-negative}}
  pl.move %nz, %t[%cm1, %n]
  func.return
}

// -----

func.func @insert_repacks(%nz: !pl.tile<16x32xf32, vec, layout = nz>, %t: !pl.tile<16x32xf32, vec>, %n: i64) {
  // expected-error @+1 {{from ND into NZ needs two ND or two NZ tiles}}
  pl.insert %nz, %t[%n, %n]
  func.return
}
