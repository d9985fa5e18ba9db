// RUN: pypto-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{needs at least one field}}
pl.kernel @no_fields(%s: !pl.struct<"S">) {
}

// -----

// expected-error @+1 {{each with a name of its own}}
pl.kernel @repeated_field(%s: !pl.struct<"S", n: i64, n: i64>) {
}

// -----

// expected-error @+1 {{field 'n' must be a scalar or a non-empty array}}
pl.kernel @storage_type_field(%s: !pl.struct<"S", n: hf8>) {
}

// -----

// expected-error @+1 {{a field is a scalar or has one constant length}}
pl.kernel @matrix_field(%s: !pl.struct<"S", n: 2x2xi64>) {
}

// -----

// expected-error @+1 {{is limited to 262144 bytes}}
pl.kernel @too_large(%s: !pl.struct<"S", n: 99999xi64>) {
}

// -----

pl.kernel @empty_array() {
  // expected-error @+1 {{must be positive, not 0}}
  %a = pl.make_struct : !pl.struct_array<0, !pl.struct<"S", n: i64>>
}

// -----

pl.kernel @unknown_field(%s: !pl.struct<"S", n: i64, xs: 2xf32>) {
  // expected-error @+1 {{finds no field 'xz' in 'S'}}
  %v = pl.get_field %s field("xz") : i64
}

// -----

pl.kernel @array_field_without_index(%s: !pl.struct<"S", n: i64, xs: 2xf32>) {
  // expected-error @+1 {{needs an index for an array field}}
  %v = pl.get_field %s field("xs") : f32
}

// -----

pl.kernel @index_out_of_range(%s: !pl.struct<"S", n: i64, xs: 2xf32>) {
  %c = arith.constant 2 : i64
  // expected-error @+1 {{index 2 is out of range [0, 2)}}
  %v = pl.get_field %s index(%c) field("xs") : f32
}

// -----

pl.kernel @wrong_field_type(%s: !pl.struct<"S", n: i64, xs: 2xf32>, %v: i32) {
  // expected-error @+1 {{needs i64 for its value, but got i32}}
  pl.set_field %s, %v field("n")
}

// -----

pl.kernel @copy_between_types(%s: !pl.struct<"S", n: i64, xs: 2xf32>, %t: !pl.struct<"T", n: i64>) {
  // expected-error @+1 {{for its source}}
  pl.copy_struct %s, %t
}
