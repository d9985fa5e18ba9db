// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @list_of_nibbles(%list: !pl.ptr<i4>, %i: i64) {
  // expected-error @+1 {{does not take the sub-byte type i4; declare the list as a ui8 pointer}}
  %data = pl.dynamic_input_ptr %list, %i : !pl.ptr<i4>
}

// -----

pl.kernel @entry_of_another_dtype(%list: !pl.ptr<f16>, %i: i64) {
  // expected-error @+1 {{needs !pl.ptr<f16> for its result, but got !pl.ptr<f32>}}
  %data = pl.dynamic_input_ptr %list, %i : !pl.ptr<f32>
}
