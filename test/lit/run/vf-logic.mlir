// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: %arrays "x=int16([-32768, -5, 5, 1, -1, 3, -7, 7])" "counts=int16([15, 1, 2, 15, 16, 17, -1, 0])"
// RUN: pypto-run %s x.npy counts.npy out.npy 16 --print | filecheck %s

// CHECK: out.npy =
// By lane: left, arithmetic right, logical right.
// CHECK-SAME: [0, -10, 20, -32768, 0, 0, 0, 7],
// CHECK-SAME: [-1, -3, 1, 0, -1, 0, -1, 7],
// CHECK-SAME: [1, 32765, 1, 0, 0, 0, 0, 7],
// By a scalar equal to the width: left, arithmetic right.
// CHECK-SAME: [0, 0, 0, 0, 0, 0, 0, 0],
// CHECK-SAME: [-1, -1, 0, 0, -1, 0, -1, 0],
// NOT of every third lane.
// CHECK-SAME: [32767, 0, 0, -2, 0, 0, 6, 0]

!row = !pl.tile<1x128xi16, vec, valid_shape = [1, 8]>
!rows = !pl.tile<6x128xi16, vec, valid_shape = [6, 8]>

pl.vector_function @shift(%x: !row, %counts: !row, %out: !rows, %count: i64) {
  %c0 = arith.constant 0 : i64
  %c128 = arith.constant 128 : i64
  %c256 = arith.constant 256 : i64
  %c384 = arith.constant 384 : i64
  %c512 = arith.constant 512 : i64
  %c640 = arith.constant 640 : i64
  %signed = vf.load_align %x, %c0 : !vf.reg<i16>
  %unsigned = vf.bit_cast %signed : !vf.reg<ui16>
  %by = vf.load_align %counts, %c0 : !vf.reg<i16>
  %left = vf.shift_left %signed, %by : !vf.reg<i16>
  vf.store_align %out, %c0, %left
  %right = vf.shift_right %signed, %by : !vf.reg<i16>
  vf.store_align %out, %c128, %right
  %logical = vf.shift_right %unsigned, %by : !vf.reg<ui16>
  vf.store_align %out, %c256, %logical
  %gone = vf.shift_left %signed, %count : !vf.reg<i16>
  vf.store_align %out, %c384, %gone
  %sign = vf.shift_right %signed, %count : !vf.reg<i16>
  vf.store_align %out, %c512, %sign
  %thirds = vf.create_mask pattern(m3) : !vf.mask<b16>
  %not = vf.not %signed, %thirds : !vf.reg<i16>
  vf.store_align %out, %c640, %not
}

pl.kernel @shifts(%x: !pl.tensor<8xi16>, %counts: !pl.tensor<8xi16>, %out: !pl.tensor<6x8xi16>, %count: i64) {
  %c0 = arith.constant 0 : i64
  %a = pl.make_tile addr(0) : !row
  %b = pl.make_tile addr(256) : !row
  %c = pl.make_tile addr(512) : !rows
  pl.load %a, %x[%c0]
  pl.load %b, %counts[%c0]
  pl.call @shift(%a, %b, %c, %count)
  pl.store %c, %out[%c0, %c0]
}
