// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

pl.kernel @windows(%x: !pl.tensor<4x8xf32>, %n: i64) {
  // CHECK: %window = pl.tensor_view %x[%n, %n][%n] : !pl.tensor<?x2xf32>
  %window = pl.tensor_view %x[%n, %n][%n] : !pl.tensor<?x2xf32>
  // CHECK-NEXT: %shifted = pl.tensor_view %x[%n][] flat : !pl.tensor<2x2xf32>
  %shifted = pl.tensor_view %x[%n][] flat : !pl.tensor<2x2xf32>
}
