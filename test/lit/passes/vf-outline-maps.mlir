// RUN: pypto-opt %s --vf-outline-maps | filecheck %s
// RUN: pypto-opt %s --vf-outline-maps --pl-drop-hints | filecheck %s --check-prefix=DROPPED

// DROPPED-NOT: map

!tile = !pl.tile<8x64xf32, vec>
!reg = !vf.reg<f32>

// docs:begin
// CHECK-LABEL: @scale.map(
// CHECK:         %x = vf.load_align %src, %[[ZERO:[^ ]*]] :
// CHECK-NEXT:    %y = vf.muls %x, %k :
// CHECK-NEXT:    vf.store_align %dst, %[[ZERO]], %y{{$}}
// CHECK-NEXT:  }
// CHECK-NEXT:  @scale({{.*}}) map(@scale.map)
pl.vector_function @scale(%src: !tile, %dst: !tile, %k: f32, %n: i64, %left: i32) {
  scf.for %i = %n to %n step %n : i64 {
    %tail = vf.update_mask %left : !vf.mask<b32>
    %x = vf.load_align %src, %i : !reg
    %y = vf.muls %x, %k, %tail : !reg
    vf.store_align %dst, %i, %y, %tail
  }
}
// docs:end

// CHECK-NOT: map(

// Its stored lanes would show where the other mask ends.
pl.vector_function @other_mask(%src: !tile, %dst: !tile, %k: f32, %n: i64, %left: i32) {
  %tail = vf.update_mask %left : !vf.mask<b32>
  %x = vf.load_align %src, %n : !reg
  %y = vf.muls %x, %k, %tail : !reg
  vf.store_align %dst, %n, %y
}

pl.vector_function @across_lanes(%src: !tile, %dst: !tile, %n: i64) {
  %x = vf.load_align %src, %n : !reg
  %y = vf.full %x : !reg
  vf.store_align %dst, %n, %y
}

pl.vector_function @across_trips(%src: !tile, %dst: !tile, %n: i64) {
  %zero = pl.zero : !reg
  %last = scf.for %i = %n to %n step %n iter_args(%sum = %zero) -> (!reg) : i64 {
    %x = vf.load_align %src, %i : !reg
    %y = vf.add %x, %sum : !reg
    vf.store_align %dst, %i, %y
    scf.yield %y : !reg
  }
}

pl.vector_function @broadcast(%src: !tile, %dst: !tile, %n: i64) {
  %x = vf.load_align %src, %n dist(brc_b32) : !reg
  vf.store_align %dst, %n, %x
}

pl.vector_function @loaded_once(%src: !tile, %dst: !tile, %n: i64) {
  %x = vf.load_align %src, %n : !reg
  scf.for %i = %n to %n step %n : i64 {
    vf.store_align %dst, %i, %x
  }
}

pl.vector_function @other_pitch(%src: !pl.tile<4x128xf32, vec>, %dst: !tile, %n: i64) {
  %x = vf.load_align %src, %n : !reg
  vf.store_align %dst, %n, %x
}
