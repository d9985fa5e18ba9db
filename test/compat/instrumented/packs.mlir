// The marks that `check-quirks` gives packing stores. Never change this IR. Each line at the end is
// a finding; `test/check/test_stored_quirks.py` compares them.

builtin.module {
  pl.vector_function @body(%t: !pl.tile<1x128xui16, vec>) {
    %c0 = arith.constant 0 : i64
    %c64 = arith.constant 64 : i64
    %x = pl.zero : !vf.reg<ui16>
    %words = vf.create_mask pattern(all) : !vf.mask<b32>
    %even = vf.mask_cast %words : !vf.mask<b16>
    check.quirk kind(sparse_pack)
    vf.store_align %t, %c0, %x, %even dist(pack)
    %halves = vf.create_mask pattern(vl64) : !vf.mask<b16>
    %short = vf.mask_cast %halves : !vf.mask<b32>
    check.quirk kind(short_pack)
    vf.store_align %t, %c64, %x, %short dist(pack_b32)
  }
  pl.kernel @main(%n: i64) auto_mutex {
    pl.section vector {
      %t = pl.make_tile addr(0) : !pl.tile<1x128xui16, vec>
      pl.call @body(%t)
    }
  }
}

//= warning quirk vf.store_align
//= warning quirk vf.store_align
