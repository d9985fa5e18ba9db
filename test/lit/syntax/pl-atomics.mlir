// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

pl.kernel @atomics(%x: !pl.tensor<4xui32>, %i: i64, %v: i32) {
  // CHECK: %load = pl.atomic_load %x[%i] flat : i32
  %load = pl.atomic_load %x[%i] flat : i32
  // CHECK-NEXT: pl.atomic_store %x[%i], %v
  pl.atomic_store %x[%i], %v
  // CHECK-NEXT: %cas = pl.atomic_cas %x[%i], %load, %v : i32
  %cas = pl.atomic_cas %x[%i], %load, %v : i32
  // CHECK-NEXT: %exch = pl.atomic_exch %x[%i], %v : i32
  %exch = pl.atomic_exch %x[%i], %v : i32
  // CHECK-NEXT: %add = pl.atomic_add %x[%i], %v : i32
  %add = pl.atomic_add %x[%i], %v : i32
  // CHECK-NEXT: %sub = pl.atomic_sub %x[%i], %v : i32
  %sub = pl.atomic_sub %x[%i], %v : i32
  // CHECK-NEXT: %max = pl.atomic_max %x[%i], %v : i32
  %max = pl.atomic_max %x[%i], %v : i32
  // CHECK-NEXT: %min = pl.atomic_min %x[%i], %v : i32
  %min = pl.atomic_min %x[%i], %v : i32
  // CHECK-NEXT: %and = pl.atomic_and %x[%i], %v : i32
  %and = pl.atomic_and %x[%i], %v : i32
  // CHECK-NEXT: %or = pl.atomic_or %x[%i], %v : i32
  %or = pl.atomic_or %x[%i], %v : i32
  // CHECK-NEXT: %xor = pl.atomic_xor %x[%i], %v : i32
  %xor = pl.atomic_xor %x[%i], %v : i32
  // CHECK-NEXT: %inc = pl.atomic_inc %x[%i], %v : i32
  %inc = pl.atomic_inc %x[%i], %v : i32
  // CHECK-NEXT: %dec = pl.atomic_dec %x[%i], %v : i32
  %dec = pl.atomic_dec %x[%i], %v : i32
  // CHECK-NEXT: pl.poll yields at_once
  pl.poll yields at_once
}
