// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK-LABEL: @elementwise(
func.func @elementwise(%f: !pl.tile<8x64xf32, vec>, %x: f32, %n: !pl.tile<1x64xi32, vec>, %k: i32, %h: !pl.tile<8x64xf16, vec>, %m: !pl.tile<8x64xui8, vec>, %q: !pl.tile<8x64xi8, vec>) {
  // CHECK: pl.sub %f, %f, %f
  pl.sub %f, %f, %f
  // CHECK: pl.mul %f, %f, %f
  pl.mul %f, %f, %f
  // CHECK: pl.div %f, %f, %f
  pl.div %f, %f, %f
  // CHECK: pl.rem %f, %f, %x
  pl.rem %f, %f, %x
  // CHECK: pl.or %n, %n, %k
  pl.or %n, %n, %k
  // CHECK: pl.not %n, %n
  pl.not %n, %n
  // CHECK: pl.expand_add %f, %f, %f dim(1)
  pl.expand_add %f, %f, %f dim(1)
  // CHECK: pl.expand_expdif %f, %f, %f
  pl.expand_expdif %f, %f, %f
  // CHECK: pl.maximum %f, %f, %f
  pl.maximum %f, %f, %f
  // CHECK: pl.add_relu %f, %f, %f
  pl.add_relu %f, %f, %f
  // CHECK: pl.sub_relu %f, %f, %f
  pl.sub_relu %f, %f, %f
  // CHECK: pl.mul_add_dst %f, %f, %f
  pl.mul_add_dst %f, %f, %f
  // CHECK: pl.fused_mul_add %f, %f, %f
  pl.fused_mul_add %f, %f, %f
  // CHECK: pl.fused_mul_add_relu %f, %f, %f
  pl.fused_mul_add_relu %f, %f, %f
  // CHECK: pl.partadd %f, %f, %f
  pl.partadd %f, %f, %f
  // CHECK: pl.partmul %f, %f, %f
  pl.partmul %f, %f, %f
  // CHECK: pl.partmax %f, %f, %f
  pl.partmax %f, %f, %f
  // CHECK: pl.partmin %f, %f, %f
  pl.partmin %f, %f, %f
  // CHECK: pl.expand_sub %f, %f, %f
  pl.expand_sub %f, %f, %f
  // CHECK: pl.expand_mul %f, %f, %f
  pl.expand_mul %f, %f, %f
  // CHECK: pl.expand_div %f, %f, %f
  pl.expand_div %f, %f, %f
  // CHECK: pl.expand_max %f, %f, %f
  pl.expand_max %f, %f, %f
  // CHECK: pl.minimum %f, %f, %x
  pl.minimum %f, %f, %x
  // CHECK: pl.expand_min %f, %f, %f dim(1)
  pl.expand_min %f, %f, %f dim(1)
  // CHECK: pl.and %n, %n, %n
  pl.and %n, %n, %n
  // CHECK: pl.shl %n, %n, %n
  pl.shl %n, %n, %n
  // CHECK: pl.shr %n, %n, %n
  pl.shr %n, %n, %n
  // CHECK: pl.xor %n, %n, %n, %f
  pl.xor %n, %n, %n, %f
  // CHECK: pl.neg %f, %f
  pl.neg %f, %f
  // CHECK: pl.abs %f, %f
  pl.abs %f, %f
  // CHECK: pl.relu %f, %f
  pl.relu %f, %f
  // CHECK: pl.exp %f, %f
  pl.exp %f, %f
  // CHECK: pl.log %f, %f
  pl.log %f, %f
  // CHECK: pl.sqrt %f, %f
  pl.sqrt %f, %f
  // CHECK: pl.rsqrt %f, %f
  pl.rsqrt %f, %f
  // CHECK: pl.recip %f, %f
  pl.recip %f, %f
  // CHECK: pl.expands %f, %x
  pl.expands %f, %x
  // CHECK: pl.fill_index %n, %k
  pl.fill_index %n, %k
  // CHECK: pl.add_relu_cast %h, %f, %f
  pl.add_relu_cast %h, %f, %f
  // CHECK: pl.sub_relu_cast %h, %f, %f
  pl.sub_relu_cast %h, %f, %f
  // CHECK: pl.mul_cast %h, %f, %f mode(cast_odd)
  pl.mul_cast %h, %f, %f mode(cast_odd)
  // CHECK: pl.addc %f, %f, %f, %f
  pl.addc %f, %f, %f, %f
  // CHECK: pl.axpy %f, %f, %x
  pl.axpy %f, %f, %x
  // CHECK: pl.eq %m, %f, %f
  pl.eq %m, %f, %f
  // CHECK: pl.ne %m, %f, %f
  pl.ne %m, %f, %f
  // CHECK: pl.lt %m, %f, %f
  pl.lt %m, %f, %f
  // CHECK: pl.le %m, %f, %f
  pl.le %m, %f, %f
  // CHECK: pl.gt %m, %f, %f
  pl.gt %m, %f, %f
  // CHECK: pl.ge %m, %f, %f
  pl.ge %m, %f, %f
  // CHECK: pl.select %f, %m, %f, %x, %f
  pl.select %f, %m, %f, %x, %f
  // CHECK: pl.cast %h, %f mode(cast_floor)
  pl.cast %h, %f mode(cast_floor)
  // CHECK: pl.quant %m, %f, %f offset(%f) mode(asym)
  pl.quant %m, %f, %f offset(%f) mode(asym)
  // CHECK: pl.dequant %f, %q, %f, %f
  pl.dequant %f, %q, %f, %f
  func.return
}
