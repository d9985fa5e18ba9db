// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

pl.kernel @products(%offset: i64) {
  pl.section cube {
    %a = pl.make_tile addr(512) : !pl.tile<16x64xf8E4M3FN, left>
    %b = pl.make_tile addr(0) : !pl.tile<64x32xf8E5M2, right>
    %c = pl.make_tile addr(0) : !pl.tile<16x32xf32, acc>
    %bias = pl.make_tile addr(0) : !pl.tile<1x32xf32, bias>
    %sa = pl.make_tile addr(32) : !pl.tile<16x2xf8E8M0FNU, scaleleft>
    %sb = pl.make_tile addr(0) : !pl.tile<2x32xf8E8M0FNU, scaleright>
    // CHECK: pl.matmul %c, %a, %b bias(%bias){{$}}
    pl.matmul %c, %a, %b bias(%bias)
    // CHECK-NEXT: pl.matmul_acc %c, %c, %a, %b phase(final)
    pl.matmul_acc %c, %c, %a, %b phase(final)
    // CHECK-NEXT: pl.matmul_mx %c, %a, %b, %sa, %sb
    pl.matmul_mx %c, %a, %b, %sa, %sb
    // CHECK-NEXT: pl.matmul_mx %c, %a, %b, %sa, %sb bias(%bias)
    pl.matmul_mx %c, %a, %b, %sa, %sb bias(%bias)
    // CHECK-NEXT: pl.matmul_mx_acc %c, %c, %a, %b, %sa, %sb
    pl.matmul_mx_acc %c, %c, %a, %b, %sa, %sb
    // CHECK-NEXT: pl.enable_hf32{{$}}
    pl.enable_hf32
    // CHECK-NEXT: pl.set_hf32_round_mode %offset
    pl.set_hf32_round_mode %offset
    // CHECK-NEXT: pl.disable_hf32{{$}}
    pl.disable_hf32
    %mat = pl.make_tile addr(0) : !pl.tile<16x16xi32, mat>
    %zero = arith.constant 0 : i32
    // CHECK: pl.expands_mat %mat, %zero
    pl.expands_mat %mat, %zero
    %job = pl.make_struct : !pl.struct<"Job", row: i64>
    // CHECK: pl.ssbuf_store %job, %offset
    pl.ssbuf_store %job, %offset
    // CHECK-NEXT: pl.ssbuf_load %job, %offset
    pl.ssbuf_load %job, %offset
  }
}
