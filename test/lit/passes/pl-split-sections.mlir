// RUN: pypto-opt %s --pl-split-sections | filecheck %s

// CHECK-LABEL: @no_section_means_vector(
// CHECK-NEXT: pl.section vector {
// CHECK-NEXT: pl.check_index
pl.kernel @no_section_means_vector(%n: i64) {
  pl.check_index %n, %n
}

// docs:begin
// CHECK-LABEL: @each_core_keeps_what_it_can_run(
// CHECK-NEXT: pl.section vector {
// CHECK-NEXT: pl.check_index
// CHECK-NEXT: pl.barrier pipe(v)
// CHECK-NEXT: pl.barrier pipe(mte3)
// CHECK-NEXT: }
// CHECK-NEXT: pl.section cube {
// CHECK-NEXT: pl.check_index
// CHECK-NEXT: pl.barrier pipe(fix)
// CHECK-NEXT: }
pl.kernel @each_core_keeps_what_it_can_run(%n: i64) {
  pl.check_index %n, %n
  pl.barrier pipe(v)
  pl.section cube {
    pl.barrier pipe(fix)
  }
  pl.section vector {
    pl.barrier pipe(mte3)
  }
}
// docs:end

// CHECK-LABEL: @two_sections_of_a_kind_merge(
// CHECK-NEXT: pl.section cube {
// CHECK-NEXT: pl.barrier pipe(m)
// CHECK-NEXT: pl.barrier pipe(fix)
pl.kernel @two_sections_of_a_kind_merge() {
  pl.section cube {
    pl.barrier pipe(m)
  }
  pl.section cube {
    pl.barrier pipe(fix)
  }
}
