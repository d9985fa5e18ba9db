// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @histogram(
func.func @histogram(%bins: !pl.tile<8x256xui32, vec>, %ui16: !pl.tile<8x64xui16, vec>, %bytes: !pl.tile<32x1xui8, vec>, %ui32: !pl.tile<8x64xui32, vec>, %ui8: !pl.tile<8x64xui8, vec>) {
  // CHECK: pl.histogram %bins, %ui16, %bytes
  pl.histogram %bins, %ui16, %bytes
  // CHECK: pl.histogram %bins, %ui32, %ui8 is_msb
  pl.histogram %bins, %ui32, %ui8 is_msb
  func.return
}
