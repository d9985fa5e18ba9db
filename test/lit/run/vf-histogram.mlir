// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: %arrays "x=uint8([0, 1, 1, 3, 128, 130, 130, 2])"
// RUN: pypto-run %s x.npy out.npy 1 --print | filecheck %s --check-prefix=ONCE
// RUN: pypto-run %s x.npy out.npy 40000 --print | filecheck %s --check-prefix=WRAPPED

// The mask leaves out the last byte. The rows are the frequencies from 0, and the running totals
// from 128, which include the four bytes below it.
// ONCE{LITERAL}: out.npy = [[1, 2, 0, 1], [5, 5, 7, 7]]
// WRAPPED{LITERAL}: out.npy = [[40000, 14464, 0, 40000], [3392, 3392, 17856, 17856]]

!bytes = !pl.tile<1x256xui8, vec, valid_shape = [1, 8]>
!bins = !pl.tile<2x128xui16, vec, valid_shape = [2, 4]>

pl.vector_function @count(%x: !bytes, %out: !bins, %trips: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c128 = arith.constant 128 : i64
  %seven = arith.constant 7 : i32
  %mask = vf.update_mask %seven : !vf.mask<b8>
  %low = pl.cell : !pl.cell<!vf.reg<ui16>>
  %high = pl.cell : !pl.cell<!vf.reg<ui16>>
  pl.for %i = %c0 to %trips step %c1 {
    %values = vf.load_align %x, %c0 : !vf.reg<ui8>
    %0 = pl.get %low : !vf.reg<ui16>
    %1 = vf.histograms %0, %values, %mask bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
    pl.set %low, %1
    %2 = pl.get %high : !vf.reg<ui16>
    %3 = vf.histograms %2, %values, %mask bin_type(bin1) hist_type(accumulate) : !vf.reg<ui16>
    pl.set %high, %3
  }
  %frequencies = pl.get %low : !vf.reg<ui16>
  vf.store_align %out, %c0, %frequencies
  %totals = pl.get %high : !vf.reg<ui16>
  vf.store_align %out, %c128, %totals
}

pl.kernel @histogram(%x: !pl.tensor<8xui8>, %out: !pl.tensor<2x4xui16>, %trips: i64) {
  %c0 = arith.constant 0 : i64
  %a = pl.make_tile addr(0) : !bytes
  %b = pl.make_tile addr(256) : !bins
  pl.load %a, %x[%c0]
  pl.call @count(%a, %b, %trips)
  pl.store %b, %out[%c0, %c0]
}
