// RUN: pypto-opt %s --convert-to-vector-llvm=cpu=%baseline-cpu | filecheck %s

// Bit 53 of CTRL makes integer arithmetic saturate. It is worth 9007199254740992.

!reg = !vf.reg<i32>

// CHECK-LABEL: @pypto.function.no_hint(
// CHECK:       llvm.load
// CHECK:       scf.if
// CHECK-NEXT:    "llvm.sadd.sat"
// CHECK:       } else {
// CHECK-NEXT:    arith.addi {{.*}} : vector<64xi32>
pl.vector_function @no_hint(%x: !reg) {
  %sum = vf.add %x, %x : !reg
}

// CHECK-LABEL: @pypto.function.known_clear(
// CHECK-NEXT:  arith.addi {{.*}} : vector<64xi32>
// CHECK-NEXT:  llvm.return
pl.vector_function @known_clear(%x: !reg) attributes {hint.ctrl = array<i64: 9007199254740992, 0>} {
  %sum = vf.add %x, %x : !reg
}

// CHECK-LABEL: @pypto.function.known_set(
// CHECK-NEXT:  "llvm.sadd.sat"
// CHECK-NEXT:  llvm.return
pl.vector_function @known_set(%x: !reg) attributes {hint.ctrl = array<i64: -1, 9007199254740992>} {
  %sum = vf.add %x, %x : !reg
}

// CHECK-LABEL: @pypto.function.only_other_bits_known(
// CHECK:       llvm.load
// CHECK:       scf.if
// CHECK-NEXT:    "llvm.sadd.sat"
pl.vector_function @only_other_bits_known(%x: !reg) attributes {hint.ctrl = array<i64: -9007199254740993, 0>} {
  %sum = vf.add %x, %x : !reg
}

// CHECK-LABEL: @pypto.function.malformed_hint(
// CHECK:       llvm.load
// CHECK:       scf.if
pl.vector_function @malformed_hint(%x: !reg) attributes {hint.ctrl = array<i64: -1>} {
  %sum = vf.add %x, %x : !reg
}
