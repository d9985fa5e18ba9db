// RUN: pypto-opt %s --split-input-file --verify-diagnostics --convert-to-vector-llvm | filecheck %s

// The tests in ../lowering show what each kind of op becomes.

// docs:begin
// CHECK-LABEL: llvm.func internal @pypto.function.square_and_add(
// CHECK:       %[[SQUARE:.*]] = arith.mulf
// CHECK-NEXT:  arith.addf %[[SQUARE]], %{{.*}} : vector<64xf32>
pl.vector_function @square_and_add(%x: !vf.reg<f32>, %y: !vf.reg<f32>) {
  %square = vf.mul %x, %x {hint.any_nan} : !vf.reg<f32>
  %sum = vf.add %square, %y : !vf.reg<f32>
}
// docs:end

// -----

// expected-error @+1 {{run pl-split-sections first}}
pl.kernel @kernel_not_split() { }

// -----

pl.vector_function @loop_not_structured(%n: i64) {
  // expected-error @+1 {{run pl-structure-control first}}
  pl.for %i = %n to %n step %n { }
}

// -----

pl.vector_function @cell_not_promoted() {
  // expected-error @+1 {{run pl-promote-cells first}}
  %v = pl.cell : !pl.cell<i64>
}

// -----

pl.vector_function @shift_not_guarded(%u8: !vf.reg<ui8>, %n: i64) {
  // expected-error @+1 {{run vf-legalize-shifts first}}
  %r = vf.shift_left %u8, %n : !vf.reg<ui8>
}

// -----

pl.vector_function @mask_still_implicit(%u8: !vf.reg<ui8>, %b8: !vf.mask<b8>) {
  // expected-error @+1 {{run vf-legalize-masks first}}
  %r = vf.not %u8, %b8 : !vf.reg<ui8>
}

// -----

pl.vector_function @mask_logic_still_raw(%b8: !vf.mask<b8>) {
  // expected-error @+1 {{run vf-legalize-masks first}}
  %r = vf.mask_not %b8, %b8 : !vf.mask<b8>
}

// -----

pl.vector_function @histogram_not_split(%u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>) {
  // expected-error @+1 {{run vf-legalize-histograms first}}
  %r = vf.histograms %u16, %u8 bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
}
