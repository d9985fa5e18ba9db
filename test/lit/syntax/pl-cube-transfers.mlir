// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

pl.kernel @transfers(%x: !pl.tensor<16x16xf16>, %n: i64, %f: f32) {
  pl.section cube {
    %mat = pl.make_tile addr(0) : !pl.tile<16x16xf16, mat>
    %left = pl.make_tile addr(0) : !pl.tile<16x16xf16, left>
    %acc = pl.make_tile addr(0) : !pl.tile<16x16xf32, acc>
    %vec = pl.make_tile addr(0) : !pl.tile<16x16xf16, vec>
    %scales = pl.make_tile addr(0) : !pl.tile<1x16xi64, scaling>
    // CHECK: pl.load %mat, %x[%n, %n] order([1, 0])
    pl.load %mat, %x[%n, %n] order([1, 0])
    // CHECK-NEXT: pl.move %left, %mat[%n, %n]
    pl.move %left, %mat[%n, %n]
    // CHECK-NEXT: pl.move %vec, %acc[] scale(%f) mode(dualmodesplitm) relu phase(partial)
    pl.move %vec, %acc[] scale(%f) mode(dualmodesplitm) relu phase(partial)
    // CHECK-NEXT: pl.insert %mat, %acc[%n, %n] scale(%scales)
    pl.insert %mat, %acc[%n, %n] scale(%scales)
    // CHECK-NEXT: pl.store %acc, %x[%n, %n] scale(%n) atomic relu phase(final)
    pl.store %acc, %x[%n, %n] scale(%n) atomic relu phase(final)
  }
}
