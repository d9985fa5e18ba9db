// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @unaligned_address() {
  // expected-error @+1 {{has address 0x10, which is not 32-byte aligned}}
  %t = pl.make_tile addr(16) : !pl.tile<2x64xf32, vec>
}

// -----

pl.kernel @negative_address() {
  // expected-error @+1 {{starts at a non-negative multiple of 32}}
  %t = pl.make_tile addr(-32) : !pl.tile<2x64xf32, vec>
}

// -----

pl.kernel @past_capacity() {
  // expected-error @+1 {{places 512 bytes at 0x3fe20, which exceeds the capacity of Vec}}
  %t = pl.make_tile addr(261664) : !pl.tile<2x64xf32, vec>
}

// -----

pl.kernel @list_for_address() {
  // expected-error @+1 {{'pl.make_tile' is malformed}}
  %t = pl.make_tile addr([0]) : !pl.tile<2x64xf32, vec>
}

// -----

pl.kernel @too_few_addresses() {
  // expected-error @+1 {{has depth 2 but 1 entries in addrs}}
  %g = pl.make_tile_group addrs([0]) : !pl.tile_group<2, !pl.tile<2x64xf32, vec>>
}

// -----

pl.kernel @unaligned_slot() {
  // expected-error @+1 {{has address 0x208}}
  %g = pl.make_tile_group addrs([0, 520]) : !pl.tile_group<2, !pl.tile<2x64xf32, vec>>
}

// -----

pl.kernel @too_few_mutexes() {
  // expected-error @+1 {{has depth 2 but 1 entries in mutex_ids}}
  %g = pl.make_tile_group addrs([0, 512]) mutex_ids([[0]]) : !pl.tile_group<2, !pl.tile<2x64xf32, vec>>
}

// -----

pl.kernel @slot_without_mutex() {
  // expected-error @+1 {{needs at least one mutex id for every slot}}
  %g = pl.make_tile_group addrs([0, 512]) mutex_ids([[0], []]) : !pl.tile_group<2, !pl.tile<2x64xf32, vec>>
}

// -----

pl.kernel @repeated_mutex() {
  // expected-error @+1 {{repeats a mutex id within the slot [0, 0]}}
  %g = pl.make_tile_group addrs([0, 512]) mutex_ids([[0, 0], [1, 2]]) : !pl.tile_group<2, !pl.tile<2x64xf32, vec>>
}

// -----

pl.kernel @mutex_too_large() {
  // expected-error @+1 {{has mutex ids [32], but an id is in [0, 31]}}
  %g = pl.make_tile_group addrs([0, 512]) mutex_ids([[0], [32]]) : !pl.tile_group<2, !pl.tile<2x64xf32, vec>>
}

// -----

func.func @next_of_other_type(%group: !pl.tile_group<2, !pl.tile<2x64xf32, vec>>) {
  // expected-error @+1 {{needs !pl.tile<2x64xf32, vec> for its result}}
  %t = pl.next %group : !pl.tile<2x64xf16, vec>
  func.return
}

// -----

func.func @slot_of_other_type(%group: !pl.tile_group<2, !pl.tile<2x64xf32, vec>>, %n: i64) {
  // expected-error @+1 {{needs !pl.tile<2x64xf32, vec> for its result}}
  %t = pl.slot %group, %n : !pl.tile<2x64xf16, vec>
  func.return
}

// -----

func.func @slot_outside_ring(%group: !pl.tile_group<2, !pl.tile<2x64xf32, vec>>) {
  %c2 = arith.constant 2 : i64
  // expected-error @+1 {{index 2 is out of range; the slots are 0 to 1}}
  %t = pl.slot %group, %c2 : !pl.tile<2x64xf32, vec>
  func.return
}

// -----

func.func @one_valid_extent(%tile: !pl.tile<2x64xf32, vec>, %n: i64) {
  // expected-error @+1 {{takes [rows, columns], not 1 values}}
  pl.set_validshape %tile[%n]
  func.return
}

// -----

func.func @valid_rows_too_many(%tile: !pl.tile<2x64xf32, vec>, %n: i64) {
  %c3 = arith.constant 3 : i64
  // expected-error @+1 {{asks for 3 rows, which exceeds the tile's 2}}
  pl.set_validshape %tile[%c3, %n]
  func.return
}

// -----

func.func @third_tile_axis(%tile: !pl.tile<2x64xf32, vec>) {
  // expected-error @+1 {{axis 2 is out of range for rank 2}}
  %r = pl.valid_shape %tile axis(2) : i64
  func.return
}

// -----

func.func @negative_tensor_axis(%x: !pl.tensor<?x64xf32>) {
  // expected-error @+1 {{axis -1 is out of range for rank 2}}
  %r = pl.dim %x axis(-1) : i64
  func.return
}

// -----

pl.vector_function @tile_made_in_vector_function() {
  // expected-error @+1 {{is not supported inside @pl.vector_function; move it to the kernel}}
  %t = pl.make_tile addr(0) : !pl.tile<2x64xf32, vec>
}
