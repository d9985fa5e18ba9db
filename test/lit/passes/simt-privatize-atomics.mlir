// RUN: pypto-opt %s --simt-privatize-atomics | filecheck %s

!bins = !pl.tensor<16xi32>

// docs:begin
// CHECK: @count({{.*}} attributes {hint.only_added_to = array<i64: 0>}
simt.func @count(%bins: !bins, %tickets: !bins, %i: i64, %one: i32) max_threads(32) {
  %ticket = simt.atomic %tickets[%i], %one kind(add) : i32
  %unused = simt.atomic %bins[%i], %ticket kind(add) : i32
}
// docs:end

// CHECK-NOT: hint.
simt.func @publishes(%bins: !bins, %i: i64, %one: i32) max_threads(32) {
  simt.fence scope(grid)
  %unused = simt.atomic %bins[%i], %one kind(add) : i32
}

simt.func @reads_too(%bins: !bins, %i: i64, %one: i32) max_threads(32) {
  %unused = simt.atomic %bins[%i], %one kind(add) : i32
  %seen = simt.load %bins[%i] : i32
}

simt.func @rounds(%sums: !pl.tensor<16xf32>, %i: i64, %x: f32) max_threads(32) {
  %unused = simt.atomic %sums[%i], %x kind(add) : f32
}
