// RUN: pypto-opt %s --check-hazards --verify-diagnostics

pl.vector_function @fused(%t: !pl.tile<1x64xui32, vec>, %x: !vf.reg<ui32>, %m: !vf.mask<b32>) {
  // expected-error @+1 {{'vf.compress_store' cannot be logged; run pl-drop-hints first}}
  vf.compress_store %t, %x, %m
}
