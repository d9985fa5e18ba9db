// RUN: pypto-opt %s --vf-specialize-full-masks | filecheck %s

// docs:begin
// CHECK-LABEL: @fill(
// CHECK: scf.while
// CHECK: vf.store_align %ptr, %{{\w+}}, %x{{$}}
// CHECK: scf.for
// CHECK: vf.store_align %ptr, %i, %x, %tail
pl.vector_function @fill(%ptr: !vf.ptr<f32>, %x: !vf.reg<f32>, %n: i64, %count: i32) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %tail = vf.update_mask %count : !vf.mask<b32>
  scf.for %i = %c0 to %n step %c64 : i64 {
    vf.store_align %ptr, %i, %x, %tail
  }
}
// docs:end

// CHECK-LABEL: @full_trips_come_first(
// CHECK: [[NEXT:%\w+]], [[SUM:%\w+]] = scf.while ([[I:%\w+]] = %c0, %{{\w+}} = %x)
// CHECK-NEXT: [[LEFT:%\w+]] = arith.subi %n, [[I]]
// CHECK-NEXT: [[COUNT:%\w+]] = pl.convert [[LEFT]]
// CHECK-NEXT: arith.cmpi ult, [[I]]
// CHECK-NEXT: [[LANES:%\w+]] = arith.constant 64 : i32
// CHECK-NEXT: arith.cmpi uge, [[COUNT]], [[LANES]]
// CHECK: } do {
// CHECK-NOT: vf.update_mask
// CHECK: [[ADDED:%\w+]] = vf.add %{{\w+}}, %x : !vf.reg<f32>
// CHECK-NEXT: vf.store_align %ptr, %{{\w+}}, [[ADDED]]{{$}}
// CHECK: scf.for %i = [[NEXT]] to %n step %c64 iter_args(%acc = [[SUM]])
// CHECK: vf.add %acc, %x, %tail
pl.vector_function @full_trips_come_first(%n: i64, %x: !vf.reg<f32>, %ptr: !vf.ptr<f32>) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %r = scf.for %i = %c0 to %n step %c64 iter_args(%acc = %x) -> (!vf.reg<f32>) : i64 {
    %left = arith.subi %n, %i : i64
    %count = pl.convert %left : i32
    %tail = vf.update_mask %count : !vf.mask<b32>
    %sum = vf.add %acc, %x, %tail : !vf.reg<f32>
    vf.store_align %ptr, %i, %sum, %tail
    scf.yield %sum : !vf.reg<f32>
  }
}

// CHECK-LABEL: @mask_from_outside_and_run_time_step(
// CHECK: arith.cmpi sgt, %step
// CHECK: scf.while
// CHECK: [[LANES:%\w+]] = arith.constant 128 : i32
// CHECK-NEXT: arith.cmpi uge, %count, [[LANES]]
// CHECK: vf.store_align %ptr, %{{\w+}}, %x{{$}}
// CHECK: scf.for
pl.vector_function @mask_from_outside_and_run_time_step(%n: i64, %step: i64, %count: i32, %x: !vf.reg<f16>, %ptr: !vf.ptr<f16>) {
  %mask = vf.update_mask %count : !vf.mask<b16>
  scf.for %i = %step to %n step %step : i64 {
    vf.store_align %ptr, %i, %x, %mask
  }
}

// CHECK-LABEL: @own_mask_is_preferred(
// CHECK: } do {
// CHECK: [[SUM:%\w+]] = vf.add %x, %x, %outer
// CHECK-NEXT: vf.store_align %ptr, %{{\w+}}, [[SUM]]{{$}}
// CHECK: scf.for
pl.vector_function @own_mask_is_preferred(%n: i64, %step: i64, %few: i32, %x: !vf.reg<f32>, %ptr: !vf.ptr<f32>) {
  %outer = vf.update_mask %few : !vf.mask<b32>
  scf.for %i = %step to %n step %step : i64 {
    %count = pl.convert %i : i32
    %own = vf.update_mask %count : !vf.mask<b32>
    %sum = vf.add %x, %x, %outer : !vf.reg<f32>
    vf.store_align %ptr, %i, %sum, %own
  }
}

// CHECK-LABEL: @only_the_inner_loop(
// CHECK-NOT: scf.while
// CHECK: scf.for %row
// CHECK: scf.while
pl.vector_function @only_the_inner_loop(%n: i64, %step: i64, %count: i32, %x: !vf.reg<f32>, %ptr: !vf.ptr<f32>) {
  %mask = vf.update_mask %count : !vf.mask<b32>
  scf.for %row = %step to %n step %step : i64 {
    scf.for %i = %step to %n step %step : i64 {
      vf.store_align %ptr, %i, %x, %mask
    }
  }
}

// CHECK-LABEL: @constant_count_stays(
// CHECK-NOT: scf.while
pl.vector_function @constant_count_stays(%n: i64, %step: i64, %x: !vf.reg<f32>, %ptr: !vf.ptr<f32>) {
  %c5 = arith.constant 5 : i32
  scf.for %i = %step to %n step %step : i64 {
    %mask = vf.update_mask %c5 : !vf.mask<b32>
    vf.store_align %ptr, %i, %x, %mask
  }
}

// CHECK-LABEL: @count_from_a_branch_stays(
// CHECK-NOT: scf.while
pl.vector_function @count_from_a_branch_stays(%n: i64, %step: i64, %flag: i1, %a: i32, %x: !vf.reg<f32>, %ptr: !vf.ptr<f32>) {
  scf.for %i = %step to %n step %step : i64 {
    %count = scf.if %flag -> (i32) {
      vf.store_align %ptr, %n, %x
      scf.yield %a : i32
    } else {
      scf.yield %a : i32
    }
    %mask = vf.update_mask %count : !vf.mask<b32>
    vf.store_align %ptr, %i, %x, %mask
  }
}

// CHECK-LABEL: @histogram_stays(
// CHECK-NOT: scf.while
pl.vector_function @histogram_stays(%n: i64, %step: i64, %count: i32, %u16: !vf.reg<ui16>, %u8: !vf.reg<ui8>) {
  %mask = vf.update_mask %count : !vf.mask<b8>
  %r = scf.for %i = %step to %n step %step iter_args(%acc = %u16) -> (!vf.reg<ui16>) : i64 {
    %next = vf.histograms %acc, %u8, %mask bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
    scf.yield %next : !vf.reg<ui16>
  }
}
