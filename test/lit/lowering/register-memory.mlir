// RUN: pypto-opt %s --convert-to-vector-llvm=cpu=%baseline-cpu | filecheck %s

!tile = !pl.tile<8x64xf32, vec>
!reg = !vf.reg<f32>

// One comparison tests the alignment and both bounds: the address is rotated right by 5 bits, and
// the last register of Vec memory starts at block (262144 - 256) / 32.
// CHECK-LABEL: @pypto.function.load(
// CHECK:       %[[LAST:.*]] = arith.constant 8184 : i64
// CHECK-NOT:   arith.cmpi
// CHECK:       %[[BLOCK:.*]] = llvm.call_intrinsic "llvm.fshr"
// CHECK-NEXT:  arith.cmpi ule, %[[BLOCK]], %[[LAST]]
// CHECK-NOT:   arith.cmpi
// CHECK:       llvm.call @pypto.{{.*}}.fault.
// CHECK-NOT:   arith.cmpi
// CHECK:       llvm.load {{.*}}alignment = 32{{.*}} -> vector<64xf32>
// CHECK-NEXT:  llvm.return
pl.vector_function @load(%t: !tile, %n: i64) {
  %x = vf.load_align %t, %n : !reg
}

// CHECK-LABEL: @pypto.function.store(
// CHECK-NOT:   llvm.load
// CHECK:       llvm.store {{.*}} : vector<64xf32>, !llvm.ptr
// CHECK-NEXT:  llvm.return
pl.vector_function @store(%t: !tile, %n: i64, %x: !reg) {
  vf.store_align %t, %n, %x
}

// LLVM would scalarise a masked store of narrow lanes, so it is a blend.
// CHECK-LABEL: @pypto.function.masked_store(
// CHECK-SAME:  %[[X:[0-9]+]]: vector<256xi8>, %[[MASK:[0-9]+]]: vector<256xi1>)
// CHECK:       %[[OLD:.*]] = llvm.load %[[AT:[0-9]+]] {{.*}} -> vector<256xi8>
// CHECK-NEXT:  %[[NEW:.*]] = arith.select %[[MASK]], %[[X]], %[[OLD]]
// CHECK-NEXT:  llvm.store %[[NEW]], %[[AT]]
// CHECK-NEXT:  llvm.return
pl.vector_function @masked_store(%t: !tile, %n: i64, %x: !vf.reg<ui8>, %mask: vector<256xi1>) {
  vf.store_align %t, %n, %x, %mask
}

// CHECK-LABEL: @pypto.function.constant_address(
// CHECK-NOT:   scf.if
// CHECK:       llvm.load {{.*}} -> vector<64xf32>
// CHECK-NEXT:  llvm.return
func.func @constant_address() {
  %t = pl.make_tile addr(2048) : !tile
  %c64 = arith.constant 64 : i64
  %x = vf.load_align %t, %c64 : !reg
  func.return
}
