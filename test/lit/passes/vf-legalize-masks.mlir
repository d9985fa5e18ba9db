// RUN: pypto-opt %s --vf-legalize-masks | filecheck %s

// docs:begin
// CHECK-LABEL: @zeroing(
// CHECK-NEXT: %h = vf.create_mask pattern(h) : vector<64xi1>
// CHECK-NEXT: [[ABS:%\w+]] = vf.abs %f32 : !vf.reg<f32>
// CHECK-NEXT: [[ZERO:%\w+]] = pl.zero
// CHECK-NEXT: vf.select [[ABS]], [[ZERO]], %h
pl.vector_function @zeroing(%f32: !vf.reg<f32>, %ptr: !vf.ptr<f32>, %n: i64) {
  %h = vf.create_mask pattern(h) : !vf.mask<b32>
  %r = vf.abs %f32, %h : !vf.reg<f32>
  vf.store_align %ptr, %n, %r
}
// docs:end

// CHECK-LABEL: @merging(
// CHECK-NEXT: [[LANES:%\w+]] = vf.respace %b32 : vector<64xi1>
// CHECK-NEXT: [[FULL:%\w+]] = vf.full %real : !vf.reg<f32>
// CHECK-NEXT: vf.select [[FULL]], %f32, [[LANES]]
pl.vector_function @merging(%real: f32, %b32: !vf.mask<b32>, %f32: !vf.reg<f32>, %ptr: !vf.ptr<f32>, %n: i64) {
  %r = vf.full %real, %b32 merge(%f32) : !vf.reg<f32>
  vf.store_align %ptr, %n, %r
}

// CHECK-LABEL: @logic_becomes_boolean(
// CHECK: [[XOR:%\w+]] = arith.xori %less, %h : vector<64xi1>
// CHECK-NEXT: [[R:%\w+]] = arith.andi [[XOR]], %h
// CHECK-NEXT: vf.store_align %ptr, %n, %f32, [[R]]
pl.vector_function @logic_becomes_boolean(%f32: !vf.reg<f32>, %real: f32, %ptr: !vf.ptr<f32>, %n: i64) {
  %h = vf.create_mask pattern(h) : !vf.mask<b32>
  %less = vf.lt %f32, %real : !vf.mask<b32>
  %r = vf.mask_xor %less, %h, %h : !vf.mask<b32>
  vf.store_align %ptr, %n, %f32, %r
}

// CHECK-LABEL: @not_reaches_between_coarse_lanes(
// CHECK: [[FINE:%\w+]] = vf.respace %coarse : vector<256xi1>
// CHECK-NEXT: [[BOTH:%\w+]] = arith.andi [[FINE]], %all
// CHECK-NEXT: arith.xori [[BOTH]], %all
pl.vector_function @not_reaches_between_coarse_lanes(%ptr: !vf.ptr<f32>, %n: i64, %u8: !vf.reg<ui8>) {
  %coarse = vf.create_mask pattern(h) : !vf.mask<b32>
  %all = vf.create_mask pattern(all) : !vf.mask<b8>
  %r = vf.mask_not %coarse, %all : !vf.mask<b8>
  vf.store_align %ptr, %n, %u8, %r
}

// CHECK-LABEL: @cast_there_and_back_loses_nothing(
// CHECK-NEXT: [[M3:%\w+]] = vf.create_mask pattern(m3) : vector<256xi1>
// CHECK-NEXT: vf.store_align %ptr, %n, %u8, [[M3]]
pl.vector_function @cast_there_and_back_loses_nothing(%ptr: !vf.ptr<f32>, %n: i64, %u8: !vf.reg<ui8>) {
  %m3 = vf.create_mask pattern(m3) : !vf.mask<b8>
  %coarse = vf.mask_cast %m3 : !vf.mask<b32>
  %fine = vf.mask_cast %coarse : !vf.mask<b8>
  vf.store_align %ptr, %n, %u8, %fine
}

// CHECK-LABEL: @loop_carries_the_finest_mask(
// CHECK: vf.respace %h : vector<128xi1>
// CHECK-NEXT: scf.for {{.*}} -> (vector<128xi1>)
// CHECK: vf.respace %{{\w+}} : vector<64xi1>
pl.vector_function @loop_carries_the_finest_mask(%n: i64, %u16: !vf.reg<ui16>, %ptr: !vf.ptr<f32>, %f32: !vf.reg<f32>) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %h = vf.create_mask pattern(h) : !vf.mask<b32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%m = %h) -> (!vf.mask<b32>) : i64 {
    %fine = vf.eq %u16, %u16 : !vf.mask<b16>
    %next = vf.mask_cast %fine : !vf.mask<b32>
    scf.yield %next : !vf.mask<b32>
  }
  vf.store_align %ptr, %n, %f32, %r
}

// A shuffle reads masks in the form they have, and its results stay as narrow as it allows.
// CHECK-LABEL: @shuffles(
pl.vector_function @shuffles(%count: i32, %tile: !vf.ptr<ui8>, %n: i64, %u8: !vf.reg<ui8>) {
  // CHECK: %tail = vf.update_mask %count : vector<64xi1>
  %tail = vf.update_mask %count : !vf.mask<b32>
  // CHECK-NEXT: vf.mask_de_interleave %tail, %tail width(16) : vector<128xi1>, vector<128xi1>
  %joined, %rest = vf.mask_de_interleave %tail, %tail width(16) : !vf.mask<b16>, !vf.mask<b16>
  // CHECK-NEXT: vf.mask_pack %joined : vector<256xi1>
  %packed = vf.mask_pack %joined : !vf.mask<b8>
  vf.store_align %tile, %n, %u8, %packed
}
