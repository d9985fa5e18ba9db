// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @operand_in_mat() {
  pl.section cube {
    %a = pl.make_tile addr(0) : !pl.tile<16x64xf8E5M2, mat>
    %b = pl.make_tile addr(0) : !pl.tile<64x32xf8E5M2, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    // expected-error @+1 {{needs its lhs in Left, but it is in Mat}}
    pl.matmul %c, %a, %b
  }
}

// -----

pl.kernel @left_in_zz() {
  pl.section cube {
    %a = pl.make_tile addr(0) : !pl.tile<16x64xf8E5M2, left, layout = zz>
    %b = pl.make_tile addr(0) : !pl.tile<64x32xf8E5M2, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    // expected-error @+1 {{needs its lhs in layout NZ, not ZZ}}
    pl.matmul %c, %a, %b
  }
}

// -----

pl.kernel @inner_extents_differ() {
  pl.section cube {
    %a = pl.make_tile addr(0) : !pl.tile<16x64xf8E5M2, left>
    %b = pl.make_tile addr(0) : !pl.tile<32x32xf8E5M2, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    // expected-error @+1 {{needs its rhs to have shape [64, 32], not [32, 32]}}
    pl.matmul %c, %a, %b
  }
}

// -----

pl.kernel @dtypes_differ() {
  pl.section cube {
    %a = pl.make_tile addr(0) : !pl.tile<16x64xf8E5M2, left>
    %b = pl.make_tile addr(0) : !pl.tile<64x32xf16, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    // expected-error @+1 {{cannot multiply f8E5M2 by f16}}
    pl.matmul %c, %a, %b
  }
}

// -----

pl.kernel @unsigned_operands() {
  pl.section cube {
    %a = pl.make_tile addr(0) : !pl.tile<16x64xui8, left>
    %b = pl.make_tile addr(0) : !pl.tile<64x32xf8E5M2, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    // expected-error @+1 {{does not take ui8}}
    pl.matmul %c, %a, %b
  }
}

// -----

pl.kernel @integer_result_of_floats() {
  pl.section cube {
    %a = pl.make_tile addr(0) : !pl.tile<16x64xf8E5M2, left>
    %b = pl.make_tile addr(0) : !pl.tile<64x32xf8E5M2, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xi32, acc>
    // expected-error @+1 {{needs its dst to hold f32, not i32}}
    pl.matmul %c, %a, %b
  }
}

// -----

pl.kernel @short_bias() {
  pl.section cube {
    %a = pl.make_tile addr(0) : !pl.tile<16x64xf8E5M2, left>
    %b = pl.make_tile addr(0) : !pl.tile<64x32xf8E5M2, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    %bias = pl.make_tile addr(0) : !pl.tile<1x16xf32, bias>
    // expected-error @+1 {{needs its bias to have shape [1, 32]}}
    pl.matmul %c, %a, %b bias(%bias)
  }
}

// -----

pl.kernel @scaled_with_short_k() {
  pl.section cube {
    %a = pl.make_tile addr(0) : !pl.tile<16x32xf8E5M2, left>
    %b = pl.make_tile addr(0) : !pl.tile<32x32xf8E5M2, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    %sa = pl.make_tile addr(0) : !pl.tile<16x2xf8E8M0FNU, scaleleft>
    %sb = pl.make_tile addr(32) : !pl.tile<2x32xf8E8M0FNU, scaleright>
    // expected-error @+1 {{needs K to be a multiple of 64, not 32}}
    pl.matmul_mx %c, %a, %b, %sa, %sb
  }
}

// -----

pl.kernel @scales_elsewhere() {
  pl.section cube {
    %a = pl.make_tile addr(0) : !pl.tile<16x64xf8E5M2, left>
    %b = pl.make_tile addr(0) : !pl.tile<64x32xf8E5M2, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    %sa = pl.make_tile addr(0) : !pl.tile<16x2xf8E8M0FNU, scaleleft>
    %sb = pl.make_tile addr(32) : !pl.tile<2x32xf8E8M0FNU, scaleright>
    // expected-error @+1 {{which is 0x0, but the scale tile is at 0x20}}
    pl.matmul_mx %c, %a, %b, %sa, %sb
  }
}

// -----

pl.kernel @on_a_vector_core() {
  pl.section vector {
    %a = pl.make_tile addr(0) : !pl.tile<16x64xf8E5M2, left>
    %b = pl.make_tile addr(0) : !pl.tile<64x32xf8E5M2, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    // expected-error @+1 {{runs on a cube core}}
    pl.matmul %c, %a, %b
  }
}

// -----

func.func @third_hf32_mode() {
  %c2 = arith.constant 2 : i64
  // expected-error @+1 {{has the mode 2, but it must be 0 (NEAREST_AWAY) or 1 (NEAREST_EVEN)}}
  pl.set_hf32_round_mode %c2
  func.return
}
