// RUN: pypto-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{targets 'a2', but only the Ascend 950 ('a5') is supported}}
pl.kernel @a2_chip() arch("a2") { }

// -----

// expected-error @+1 {{targets the Ascend 960 ('9201'), which has one vector core for each cube core}}
pl.kernel @later_chip() arch("9201") { }

// -----

// expected-error @+1 {{is an AI-CPU kernel, which takes no tiling data}}
pl.kernel @aicpu_tiling(%tiling: !pl.struct<"Tiling", rows: i64>) aicpu { }

// -----

// expected-error @+1 {{is an AI-CPU kernel, which has no tiles and no cube core}}
pl.kernel @aicpu_tile() aicpu {
  %t = pl.make_tile addr(0) : !pl.tile<2x64xf32, vec>
}

// -----

// expected-error @+1 {{is an AI-CPU kernel, which has no tiles and no cube core}}
pl.kernel @aicpu_cube() aicpu {
  pl.section cube { }
}

// -----

// expected-error @+1 {{targets 'a3'}}
pl.vector_function @a3_chip() arch("a3") { }

// -----

// expected-error @+1 {{takes tensors and scalars, not !pl.tile<2x64xf32, vec>}}
pl.kernel @tile_parameter(%t: !pl.tile<2x64xf32, vec>) { }

// -----

// expected-error @+1 {{takes Vec tiles and scalars, not !pl.tensor<4xf32>}}
pl.vector_function @tensor_parameter(%x: !pl.tensor<4xf32>) { }

// -----

// expected-error @+1 {{pass a tile in Vec memory}}
pl.vector_function @mat_parameter(%t: !pl.tile<16x16xf32, mat>) { }

// -----

pl.kernel @defined_twice() { }
// expected-error @+1 {{@defined_twice is already defined; rename one of them}}
pl.kernel @defined_twice() { }

// -----

pl.kernel @nested_kernel() {
  // expected-error @+1 {{builtin.module}}
  pl.kernel @inner() { }
}

// -----

pl.kernel @unknown_callee() {
  // expected-error @+1 {{names @absent, which is not a vector function}}
  pl.call @absent()
}

// -----

pl.vector_function @body(%n: i64) { }
pl.kernel @wrong_arguments(%n: i32) {
  // expected-error @+1 {{passes (i32), but @body takes (i64)}}
  pl.call @body(%n)
}

// -----

pl.kernel @nested_sections() {
  pl.section vector {
    // expected-error @+1 {{cannot stand inside another section}}
    pl.section cube { }
  }
}

// -----

func.func @section_outside_kernel() {
  // expected-error @+1 {{belongs in a 'pl.kernel'}}
  pl.section vector { }
  func.return
}

// -----

pl.kernel @section_with_argument() {
  // expected-error @+1 {{'pl.section' takes no block arguments}}
  "pl.section"() <{core = #pl.core<vector>}> ({
    ^bb0(%i: i64):
  }) : () -> ()
}

// -----

pl.vector_function @block_index_in_vector_function() {
  // expected-error @+1 {{is not supported inside @pl.vector_function}}
  %r = pl.get_block_idx : i64
}
