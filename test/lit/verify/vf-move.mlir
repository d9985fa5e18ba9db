// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @move_of_storage(%hf8: !vf.reg<hf8>) {
  // expected-error @+1 {{'vf.move' does not take hf8}}
  %r = vf.move %hf8 : !vf.reg<hf8>
  func.return
}
