// RUN: pypto-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{'pl.table' holds i1, i8, i16, i32 or i64, not f32}}
pl.table @float_entries array<f32: 1.0>

// -----

// expected-error @+1 {{'pl.table' holds i1, i8, i16, i32 or i64, not ui8}}
pl.table @unsigned_entries array<ui8: 1>

// -----

// expected-error @+1 {{'pl.table' holds 1 to 1048576 entries, not 0}}
pl.table @no_entries array<i32>

// -----

// expected-error @+1 {{'pl.table' is malformed}}
pl.table @no_array [1, 2]

// -----

pl.kernel @table_in_a_kernel() {
  // expected-error @+1 {{expects parent op 'builtin.module'}}
  pl.table @inner array<i32: 1>
}

// -----

pl.kernel @not_a_table(%i: i64) {
  // expected-error @+1 {{'pl.lookup' names @not_a_table, which is not a table}}
  %entry = pl.lookup %i table(@not_a_table) : i64
}

// -----

pl.table @bytes array<i8: 1, 2>
pl.kernel @wider_than_the_entries(%i: i64) {
  // expected-error @+1 {{'pl.lookup' cannot read f32 from a table of i8}}
  %entry = pl.lookup %i table(@bytes) : f32
}

// -----

pl.table @bytes array<i8: 1, 2>
pl.kernel @start_past_the_end(%i: i64) {
  // expected-error @+1 {{'pl.lookup' starts at entry 2 of 2}}
  %entry = pl.lookup %i table(@bytes) start(2) : i8
}
