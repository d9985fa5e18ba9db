// RUN: pypto-opt %s --pl-split-sections --check-constants | pypto-opt | filecheck %s
// RUN: pypto-opt %s -p pl-split-sections,check-constants > %t && pypto-opt %s -p pl-split-sections,check-constants,check-constants | diff %t -

pl.vector_function @never_called() {
  %tiny = arith.constant 1.0e-09 : f32
  %x = vf.full %tiny : !vf.reg<f32>
}

// docs:begin
pl.vector_function @body() {
  %tiny = arith.constant 1.0e-08 : f32
  %fine = arith.constant 1.0e-06 : f32
  %x = vf.full %tiny : !vf.reg<f32>
  %y = vf.full %fine : !vf.reg<f32>
}

// CHECK-LABEL: pl.kernel @main
// CHECK:      check.constant value({{1.000000e-08|9.99999993e-09}} : f32) label("vf.full")
// CHECK-NOT:  check.constant
pl.kernel @main() {
  pl.call @body()
  pl.call @body()
}
// docs:end
