// REQUIRES: x86
// RUN: pypto-opt %s --vf-outline-inspectors --convert-to-vector-llvm=cpu=x86-64-v3 | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: pypto-opt %s --vf-outline-inspectors --convert-to-vector-llvm=cpu=x86-64-v4 | filecheck %s --check-prefixes=CHECK,AVX512

!tile = !pl.tile<8x64xf32, vec>
!reg = !vf.reg<f32>

// The inspector checks both addresses, and touches no register.
// CHECK:       llvm.func internal @[[INSPECTOR:pypto.function[^(]*]](
// CHECK-NOT:   xf32>
// CHECK:       llvm.call @pypto.{{.*}}.fault.
// CHECK-NOT:   xf32>
// CHECK:       llvm.call @pypto.{{.*}}.fault.
// CHECK-NOT:   xf32>
// CHECK:       llvm.return

// The executor checks neither. Its one branch is on whether the result goes past the caches.
// CHECK:       llvm.func internal @pypto.function.copy(
// CHECK-NOT:   {{scf.if|llvm.call @}}
// CHECK:       %[[X:.*]] = llvm.load {{.*}} -> vector<64xf32>
// CHECK-NOT:   llvm.call @
// CHECK:       scf.if
// CHECK:         llvm.store {{.*}}nontemporal
// CHECK:       } else {
// CHECK-NEXT:    llvm.store %[[X]],
// CHECK-NEXT:  }
// CHECK-NEXT:  llvm.return
pl.vector_function @copy(%src: !tile, %dst: !tile, %n: i64) {
  %x = vf.load_align %src, %n : !reg
  vf.store_align %dst, %n, %x
}

// The bytes after the active lanes may be another thread's part of a tensor, so a blend will not
// always do. AVX-512 has masked stores; without it, a partial store to a tensor is a copy.
// CHECK:       llvm.func internal @pypto.function.masked(
// AVX512-NOT:  llvm.load {{.*}} -> vector<64xf32>
// AVX512:      llvm.intr.masked.store
// AVX512-NEXT: llvm.return
// AVX2-NOT:    llvm.intr.masked.store
// AVX2:          "llvm.memcpy"
// AVX2-NEXT:   } else {
// AVX2:          %[[OLD:.*]] = llvm.load {{.*}} -> vector<64xf32>
// AVX2-NEXT:     %[[NEW:.*]] = arith.select %{{.*}}, %{{.*}}, %[[OLD]]
// AVX2-NEXT:     llvm.store %[[NEW]],
// AVX2-NEXT:   }
// AVX2-NEXT:   llvm.return
pl.vector_function @masked(%dst: !tile, %n: i64, %count: i32) {
  %zero = pl.zero : !reg
  %tail = vf.update_mask %count : vector<64xi1>
  vf.store_align %dst, %n, %zero, %tail
}

// With `hint.reads_tail`, what a load finds beyond the end of a valid row comes from Vec memory.
// CHECK:       llvm.func internal @pypto.function.tail(
// CHECK:       %[[LOADED:.*]] = llvm.load {{.*}} -> vector<64xf32>
// CHECK:       scf.if {{.*}} -> (vector<64xf32>)
// CHECK:         llvm.load {{.*}} -> vector<256xi8>
// CHECK-NEXT:    arith.select
// CHECK:       } else {
// CHECK-NEXT:    scf.yield %[[LOADED]]
pl.vector_function @tail(%src: !tile, %n: i64, %count: i32) {
  %x = vf.load_align %src, %n : !reg
  %tail = vf.update_mask %count : vector<64xi1>
  %largest = vf.reduce_max %x, %tail : !reg
}

// The inspector runs only if no earlier call has left its footprints.
// CHECK:       llvm.func internal @pypto.kernel.kernel.vector(
// CHECK:       %[[IS_MISS:.*]] = llvm.call_intrinsic "llvm.expect"
// CHECK-NEXT:  scf.if %[[IS_MISS]] {
// CHECK-NOT:   {{^ *[}]$}}
// CHECK:         llvm.call @[[INSPECTOR]](
// CHECK:       llvm.call @pypto.{{.*}}.bind.
// CHECK-NEXT:  llvm.call @pypto.function.copy(
pl.kernel @kernel(%n: i64, %count: i32) {
  pl.section vector {
    %a = pl.make_tile addr(0) : !tile
    %b = pl.make_tile addr(2048) : !tile
    pl.set_validshape %b[%n, %n]
    pl.call @copy(%a, %b, %n) borrows
    pl.call @masked(%a, %n, %count) borrows
    pl.call @tail(%b, %n, %count) borrows
  }
}
