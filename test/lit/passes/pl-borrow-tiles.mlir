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
