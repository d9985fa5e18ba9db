// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

!job = !pl.struct<"Job", row: ui8, "gain s": 4xf32>

// CHECK: pl.kernel @structs(%tiling: !pl.struct<"Job", row: ui8, "gain s": 4xf32>, %i: i64)
pl.kernel @structs(%tiling: !job, %i: i64) {
  // CHECK-NEXT: %jobs = pl.make_struct : !pl.struct_array<3, !pl.struct<"Job",
  %jobs = pl.make_struct : !pl.struct_array<3, !job>
  // CHECK-NEXT: %job = pl.struct_at %jobs, %i : !pl.struct<"Job",
  %job = pl.struct_at %jobs, %i : !job
  // CHECK-NEXT: pl.copy_struct %job, %tiling
  pl.copy_struct %job, %tiling
  // CHECK-NEXT: %gain = pl.get_field %job index(%i) field("gain s") : f32
  %gain = pl.get_field %job index(%i) field("gain s") : f32
  %row = arith.constant 3 : i8
  // CHECK: pl.set_field %job, %row field("row")
  pl.set_field %job, %row field("row")
}
