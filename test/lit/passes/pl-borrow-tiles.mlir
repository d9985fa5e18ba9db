// RUN: pypto-opt %s --split-input-file --pl-borrow-tiles | filecheck %s

!tile = !pl.tile<8x64xf32, vec>
!tensor = !pl.tensor<?x64xf32>

pl.vector_function @copy(%src: !tile, %dst: !tile) {
  %c0 = arith.constant 0 : i64
  %x = vf.load_align %src, %c0 : !vf.reg<f32>
  vf.store_align %dst, %c0, %x
}

pl.vector_function @look_up(%table: !tile) {
  %c0 = arith.constant 0 : i64
  %index = pl.zero : !vf.reg<ui32>
  %x = vf.gather %table, %index : !vf.reg<f32>
  vf.store_align %table, %c0, %x
}

pl.vector_function @either(%a: !tile, %b: !tile, %first: i1) {
  %c0 = arith.constant 0 : i64
  %tile = arith.select %first, %a, %b : !tile
  %x = vf.load_align %tile, %c0 : !vf.reg<f32>
}

// CHECK-LABEL: @blocks
pl.kernel @blocks(%x: !tensor, %first: i1) {
  %c0 = arith.constant 0 : i64
  %row = pl.get_block_idx : i64
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  %small = pl.make_tile addr(4096) : !pl.tile<1x64xf32, vec>
  // CHECK:      pl.load %a, %x[%row, %c0] borrows
  // CHECK-NEXT: pl.load %small, %x[%row, %c0]{{$}}
  // CHECK-NEXT: pl.exp %b, %a
  // CHECK-NEXT: pl.call @copy(%a, %b) borrows
  // CHECK-NEXT: pl.store %b, %x[%row, %c0] borrows
  // CHECK-NEXT: pl.store %b, %x[%row, %c0] atomic{{$}}
  pl.load %a, %x[%row, %c0]
  pl.load %small, %x[%row, %c0]
  pl.exp %b, %a
  pl.call @copy(%a, %b)
  pl.store %b, %x[%row, %c0]
  pl.store %b, %x[%row, %c0] atomic
  // These may touch any byte.
  // CHECK-NEXT: pl.recall_tiles
  // CHECK-NEXT: pl.call @look_up(%a){{$}}
  // CHECK-NEXT: pl.recall_tiles
  // CHECK-NEXT: pl.call @either(%a, %b, %first){{$}}
  pl.call @look_up(%a)
  pl.call @either(%a, %b, %first)
}

// -----

!tile = !pl.tile<8x64xf32, vec>

// docs:begin
// CHECK-LABEL: @each_block_takes_a_tile
// CHECK:       pl.load %a, %x[%row, %c0] borrows
// CHECK-NEXT:  pl.exp %a, %a
// CHECK-NEXT:  pl.recall_tiles
// CHECK-NEXT:  pl.gathermask %b, %a
// CHECK-NEXT:  pl.store %b, %x[%row, %c0] borrows
pl.kernel @each_block_takes_a_tile(%x: !pl.tensor<?x64xf32>) {
  %c0 = arith.constant 0 : i64
  %row = pl.get_block_idx : i64
  %a = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(2048) : !tile
  pl.load %a, %x[%row, %c0]
  pl.exp %a, %a
  pl.gathermask %b, %a pattern_mode(2)
  pl.store %b, %x[%row, %c0]
}
// docs:end

// -----

// A call borrows only if the effects of each op show that its bytes follow from the scalars.
!tile = !pl.tile<8x64xf32, vec>

pl.vector_function @faults_and_barriers(%t: !tile, %n: i64) {
  %row = pl.floordiv %n, %n : i64
  scf.for %i = %row to %n step %n : i64 {
    pl.poll
    %x = vf.load_align %t, %i : !vf.reg<f32>
    vf.mem_bar mode(vst_vld)
  }
}

pl.vector_function @appends(%t: !tile) {
  %x = pl.zero : !vf.reg<f32>
  %kept = vf.squeeze %x : !vf.reg<f32>
  vf.squeeze_store %t, %kept
}

pl.vector_function @reads_a_valid_shape(%t: !tile) {
  %rows = pl.valid_shape %t axis(0) : i64
  %x = vf.load_align %t, %rows : !vf.reg<f32>
}

pl.vector_function @has_a_cell(%t: !tile) {
  %cell = pl.cell : !pl.cell<i64>
  %offset = pl.get %cell : i64
  %x = vf.load_align %t, %offset : !vf.reg<f32>
}

// CHECK-LABEL: @loop_in_one_block
// CHECK:       pl.load %a, %x[%i, %i] borrows
// CHECK-NEXT:  pl.call @faults_and_barriers(%a, %i) borrows
// CHECK-NEXT:  pl.recall_tiles
// CHECK-NEXT:  pl.call @appends(%a){{$}}
// CHECK-NEXT:  pl.recall_tiles
// CHECK-NEXT:  pl.call @reads_a_valid_shape(%a){{$}}
// CHECK-NEXT:  pl.recall_tiles
// CHECK-NEXT:  pl.call @has_a_cell(%a){{$}}
// CHECK-NEXT:  pl.set_stride
// CHECK-NEXT:  pl.getval
pl.kernel @loop_in_one_block(%x: !pl.tensor<?x64xf32>, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  scf.for %i = %n to %n step %n : i64 {
    pl.load %a, %x[%i, %i]
    pl.call @faults_and_barriers(%a, %i)
    pl.call @appends(%a)
    pl.call @reads_a_valid_shape(%a)
    pl.call @has_a_cell(%a)
    pl.set_stride %x[%i, %i]
    %element = pl.getval %a[%i] : f32
  }
}

// -----

// CHECK-LABEL: @one_tile
// CHECK-NOT: borrows
pl.kernel @one_tile(%x: !pl.tensor<8x64xf32>) {
  %c0 = arith.constant 0 : i64
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  pl.load %a, %x[%c0, %c0]
}

// -----

// Another core may change the tensor while this one waits.
// CHECK-LABEL: @waits
// CHECK-NOT: borrows
pl.kernel @waits(%x: !pl.tensor<?x64xf32>) {
  %row = pl.get_block_idx : i64
  %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
  pl.load %a, %x[%row, %row]
  pl.poll yields across_blocks
}

// -----

// CHECK-LABEL: @mixed
// CHECK-NOT: borrows
pl.kernel @mixed(%x: !pl.tensor<?x64xf32>) {
  pl.section cube { }
  pl.section vector {
    %row = pl.get_block_idx : i64
    %a = pl.make_tile addr(0) : !pl.tile<8x64xf32, vec>
    pl.load %a, %x[%row, %row]
  }
}

// -----

!left = !pl.tile<16x16xf16, left>
!right = !pl.tile<16x16xf16, right>
!acc = !pl.tile<16x16xf32, acc>

// The hint lists the parameters that may be written.
// CHECK-LABEL: @multiplies_in_a_loop
// CHECK-SAME:  hint.defers_cube_work = array<i64: 1>
pl.kernel @multiplies_in_a_loop(%x: !pl.tensor<?x16xf16>, %y: !pl.tensor<?x16xf32>, %n: i64) {
  %staged = pl.make_tile addr(0) : !pl.tile<16x16xf16, mat>
  %a = pl.make_tile addr(0) : !left
  %b = pl.make_tile addr(0) : !right
  %c = pl.make_tile addr(0) : !acc
  pl.section cube {
    scf.for %i = %n to %n step %n : i64 {
      pl.load %staged, %x[%i, %i]
      pl.move %a, %staged[]
      pl.matmul %c, %a, %b
      pl.store %c, %y[%i, %i]
    }
  }
}

// CHECK-LABEL: @adds
// CHECK-SAME:  hint.defers_atomic_adds
pl.kernel @adds(%y: !pl.tensor<?x16xf32>) {
  %i = pl.get_block_idx : i64
  %a = pl.make_tile addr(0) : !left
  %b = pl.make_tile addr(0) : !right
  %c = pl.make_tile addr(0) : !acc
  pl.section cube {
    pl.matmul %c, %a, %b
    pl.store %c, %y[%i, %i] atomic
  }
}

// CHECK-LABEL: @reads_its_sum
// CHECK-NOT: hint.defers_atomic_adds
pl.kernel @reads_its_sum(%y: !pl.tensor<?x16xf32>) {
  %i = pl.get_block_idx : i64
  %a = pl.make_tile addr(0) : !left
  %b = pl.make_tile addr(0) : !right
  %c = pl.make_tile addr(0) : !acc
  pl.section cube {
    pl.matmul %c, %a, %b
    pl.store %c, %y[%i, %i] atomic
    %sum = pl.getval %y[%i] : f32
  }
}

// CHECK-LABEL: @multiplies_once
// CHECK-NOT: hint
pl.kernel @multiplies_once() {
  %a = pl.make_tile addr(0) : !left
  %b = pl.make_tile addr(0) : !right
  %c = pl.make_tile addr(0) : !acc
  pl.section cube {
    pl.matmul %c, %a, %b
  }
}

// CHECK-LABEL: @prints_a_result
// CHECK-NOT: hint
pl.kernel @prints_a_result() {
  %block = pl.get_block_idx : i64
  %a = pl.make_tile addr(0) : !left
  %b = pl.make_tile addr(0) : !right
  %c = pl.make_tile addr(0) : !acc
  pl.section cube {
    pl.matmul %c, %a, %b
    pl.dump_data %c[][]
  }
}
