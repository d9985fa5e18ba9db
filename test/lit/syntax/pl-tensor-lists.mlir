// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

pl.kernel @lists(%list: !pl.ptr<f16>, %i: i64, %axis: i64) {
  // CHECK: %data = pl.dynamic_input_ptr %list, %i : !pl.ptr<f16>
  %data = pl.dynamic_input_ptr %list, %i : !pl.ptr<f16>
  // CHECK-NEXT: %extent = pl.dynamic_input_dim %list, %i, %axis : i64
  %extent = pl.dynamic_input_dim %list, %i, %axis : i64
}
