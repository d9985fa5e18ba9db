// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @field_past_the_end() {
  // expected-error @+1 {{'pl.get_ctrl' names bits 60..64, but needs 0 <= start <= end <= 63}}
  %r = pl.get_ctrl start(60) end(64) : i64
  func.return
}

// -----

func.func @read_only_bit(%n: i64) {
  // expected-error @+1 {{'pl.set_ctrl' cannot write bit 49 of CTRL; the writable bits are 6, 7, 8, 9, 10, 45, 48, 50, 53, 59, 60}}
  pl.set_ctrl %n start(48) end(50)
  func.return
}

// -----

func.func @unknown_atomic_dtype() {
  %c7 = arith.constant 7 : i64
  // expected-error @+1 {{'pl.set_ctrl' writes 7 to bits 6..8, which is no atomic dtype; use 0 to 6}}
  pl.set_ctrl %c7 start(6) end(8)
  func.return
}

// -----

func.func @mask_of_another_width() {
  // expected-error @+1 {{'vf.get_mask_spr' needs a b16 mask, but got b32}}
  %m = vf.get_mask_spr width(b16) : !vf.mask<b32>
  func.return
}

// -----

func.func @clear_spr_with_an_operand(%n: i64) {
  // expected-error @+1 {{operand}}
  "vf.clear_spr"(%n) : (i64) -> ()
  func.return
}
