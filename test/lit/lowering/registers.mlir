// RUN: pypto-opt %s --convert-to-vector-llvm=cpu=%baseline-cpu | filecheck %s

// A register is one vector of 256 bytes, which LLVM splits for the host. A lane-wise op on it is
// one op, with no loop and no call. Each function takes the core first.

// CHECK-LABEL: @pypto.function.bits(
// CHECK-SAME:  %[[X:[0-9]+]]: vector<64xi32>, %[[Y:[0-9]+]]: vector<64xi32>, %[[MASK:[0-9]+]]: vector<64xi1>)
// CHECK-NEXT:  %[[XOR:.*]] = arith.xori %[[X]], %[[Y]] : vector<64xi32>
// CHECK-NEXT:  arith.select %[[MASK]], %[[XOR]], %[[Y]]
// CHECK-NEXT:  llvm.return
pl.vector_function @bits(%x: !vf.reg<i32>, %y: !vf.reg<i32>, %mask: vector<64xi1>) {
  %differing = vf.xor %x, %y : !vf.reg<i32>
  %chosen = vf.select %differing, %y, %mask : !vf.reg<i32>
}

// CHECK-LABEL: @pypto.function.sign_is_in_the_dtype(
// CHECK-NEXT:  arith.cmpi slt, {{.*}} : vector<256xi8>
// CHECK-NEXT:  arith.cmpi ult, {{.*}} : vector<256xi8>
// CHECK-NEXT:  llvm.return
pl.vector_function @sign_is_in_the_dtype(%signed: !vf.reg<i8>, %unsigned: !vf.reg<ui8>) {
  %a = vf.lt %signed, %signed : vector<256xi1>
  %b = vf.lt %unsigned, %unsigned : vector<256xi1>
}

// LLVM would call helpers for bf16 that the JIT lacks, so it sees only integers and f32.
// CHECK-LABEL: @pypto.function.narrow_floats_are_bits(
// CHECK-SAME:  vector<128xi16>)
// CHECK-NOT:   bf16
// CHECK:       arith.mulf {{.*}} : vector<128xf32>
// CHECK-NOT:   bf16
// CHECK:       llvm.return
pl.vector_function @narrow_floats_are_bits(%x: !vf.reg<bf16>) {
  %square = vf.mul %x, %x : !vf.reg<bf16>
}
