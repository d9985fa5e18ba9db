// RUN: pypto-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{an array has one constant length}}
func.func private @two_axes(!pl.array<2x2xi32>)

// -----

// expected-error @+1 {{an array holds scalars, and pl.DT_INT4 is a storage type}}
func.func private @storage_type(!pl.array<2xi4>)

// -----

// expected-error @+1 {{the size of an array must be positive, not 0}}
func.func private @empty(!pl.array<0xi32>)

// -----

// expected-error @+1 {{an array is limited to 262144 bytes, not 262148}}
func.func private @too_large(!pl.array<65537xi32>)

// -----

func.func @index_past_the_end(%a: !pl.array<2xi32>) {
  %c2 = arith.constant 2 : i64
  // expected-error @+1 {{'pl.get_item' index 2 is out of range [0, 2)}}
  %item = pl.get_item %a, %c2 : i32
  func.return
}

// -----

func.func @value_of_another_type(%a: !pl.array<2xi32>, %i: i64) {
  // expected-error @+1 {{'pl.set_item' needs i32 for its value, but got i64}}
  pl.set_item %a, %i, %i
  func.return
}

// -----

// expected-error @+1 {{takes Vec tiles and scalars, not !pl.array<2xi32>}}
pl.vector_function @array_parameter(%a: !pl.array<2xi32>) {
}

// -----

func.func @floor_of_an_integer(%i: i64) {
  // expected-error @+1 {{'pl.floor' does not take i64}}
  %whole = pl.floor %i : i64
  func.return
}

// -----

func.func @ceil_that_converts(%x: f16) {
  // expected-error @+1 {{'pl.ceil' needs f32 for its source, but got f16}}
  %whole = pl.ceil %x : f32
  func.return
}
