// RUN: pypto-opt %s --vf-legalize-shifts | filecheck %s

// CHECK-LABEL: @constant_below_width(
// CHECK-NEXT: arith.constant 7
// CHECK-NEXT: vf.shift_left %u8, %c7, %b8 modulo
// CHECK-NEXT: }
pl.vector_function @constant_below_width(%u8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  %c7 = arith.constant 7 : i64
  %r = vf.shift_left %u8, %c7, %b8 : !vf.reg<ui8>
}

// CHECK-LABEL: @constant_at_width(
// CHECK-NEXT: arith.constant 8
// CHECK-NEXT: pl.zero : !vf.reg<ui8>
// CHECK-NEXT: }
pl.vector_function @constant_at_width(%u8: !vf.reg<ui8>) {
  %c8 = arith.constant 8 : i64
  %r = vf.shift_right %u8, %c8 : !vf.reg<ui8>
}

// CHECK-LABEL: @constant_past_width_keeps_sign(
// CHECK: [[LAST:%\w+]] = arith.constant 15 : i64
// CHECK-NEXT: vf.shift_right %i16, [[LAST]] modulo
pl.vector_function @constant_past_width_keeps_sign(%i16: !vf.reg<i16>) {
  %c99 = arith.constant 99 : i64
  %r = vf.shift_right %i16, %c99 : !vf.reg<i16>
}

// docs:begin
// CHECK-LABEL: @scalar_count(
// CHECK-NEXT: [[WIDTH:%\w+]] = arith.constant 16 : i64
// CHECK-NEXT: [[FITS:%\w+]] = arith.cmpi ult, %n, [[WIDTH]]
// CHECK-NEXT: [[SHIFTED:%\w+]] = vf.shift_left %i16, %n modulo
// CHECK-NEXT: [[ZERO:%\w+]] = pl.zero
// CHECK-NEXT: arith.select [[FITS]], [[SHIFTED]], [[ZERO]]
pl.vector_function @scalar_count(%i16: !vf.reg<i16>, %n: i64) {
  %r = vf.shift_left %i16, %n : !vf.reg<i16>
}
// docs:end

// CHECK-LABEL: @scalar_count_keeps_sign(
// CHECK-NEXT: [[LAST:%\w+]] = arith.constant 31 : i64
// CHECK-NEXT: [[COUNT:%\w+]] = arith.minui %n, [[LAST]]
// CHECK-NEXT: vf.shift_right %i32, [[COUNT]] modulo
pl.vector_function @scalar_count_keeps_sign(%i32: !vf.reg<i32>, %n: i64) {
  %r = vf.shift_right %i32, %n : !vf.reg<i32>
}

// CHECK-LABEL: @lane_counts(
// CHECK-NEXT: [[LAST:%\w+]] = arith.constant 15 : i16
// CHECK-NEXT: [[UNSIGNED:%\w+]] = vf.bit_cast %i16 : !vf.reg<ui16>
// CHECK-NEXT: [[FITS:%\w+]] = vf.le [[UNSIGNED]], [[LAST]]
// CHECK-NEXT: [[SHIFTED:%\w+]] = vf.shift_right %u16, %i16 modulo
// CHECK-NEXT: [[ZERO:%\w+]] = pl.zero
// CHECK-NEXT: vf.select [[SHIFTED]], [[ZERO]], [[FITS]]
pl.vector_function @lane_counts(%u16: !vf.reg<ui16>, %i16: !vf.reg<i16>) {
  %r = vf.shift_right %u16, %i16 : !vf.reg<ui16>
}

// CHECK-LABEL: @modulo_stays(
// CHECK-NEXT: %r = vf.shift_left %u8, %n modulo
// CHECK-NEXT: }
pl.vector_function @modulo_stays(%u8: !vf.reg<ui8>, %n: i64) {
  %r = vf.shift_left %u8, %n modulo : !vf.reg<ui8>
}
