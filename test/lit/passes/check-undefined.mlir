// RUN: pypto-opt %s -p check-undefined | pypto-opt | filecheck %s
// RUN: pypto-opt %s -p check-undefined > %t && pypto-opt %s -p check-undefined,check-undefined | diff %t -

// CHECK-LABEL: pl.vector_function @sum
// CHECK-SAME:    %scale: f32, [[SCALE:%.*]]: !check.shadow)
// CHECK-NEXT:    [[NONE:%.*]] = pl.zero : !check.shadow
// CHECK:         %total, [[TOTAL:%.*]] = scf.for {{.*}} iter_args(%old = %zero, [[OLD:%.*]] = [[NONE]])
// CHECK-NEXT:      [[X:%.*]] = check.follow {{.}}[[NONE]], [[NONE]]{{.}} : !check.shadow
// CHECK-NEXT:      %x = vf.load_align
// CHECK-NEXT:      %power = vf.exp
// CHECK-NEXT:      %new = vf.add
// CHECK-NEXT:      [[NEW:%.*]] = check.derive %new{{.}}[[OLD]], [[X]]{{.}}
// CHECK-NEXT:      [[KEPT:%.*]] = check.carry {{.}}[[NEW]]{{.}}
// CHECK-NEXT:      scf.yield %new, [[KEPT]]
// CHECK:         [[SCALED:%.*]] = check.derive %scaled{{.}}[[TOTAL]], [[SCALE]]{{.}}
// CHECK-NEXT:    check.follow {{.}}[[NONE]], [[NONE]], [[SCALED]]{{.}}
// CHECK-NEXT:    vf.store_align
pl.vector_function @sum(%tile: !pl.tile<4x64xf32, vec>, %scale: f32) {
  %start = arith.constant 0 : i64
  %stop = arith.constant 256 : i64
  %step = arith.constant 64 : i64
  %zero = pl.zero : !vf.reg<f32>
  %total = scf.for %at = %start to %stop step %step iter_args(%old = %zero) -> (!vf.reg<f32>) : i64 {
    %x = vf.load_align %tile, %at : !vf.reg<f32>
    %power = vf.exp %x : !vf.reg<f32>
    %new = vf.add %old, %power : !vf.reg<f32>
    scf.yield %new : !vf.reg<f32>
  }
  %scaled = vf.muls %total, %scale : !vf.reg<f32>
  vf.store_align %tile, %start, %scaled
}

// docs:begin
// CHECK-LABEL: pl.kernel @branch_on_data
// CHECK:         [[FLAG:%.*]] = check.follow {{.*}} : !check.shadow
// CHECK-NEXT:    %flag = pl.getval
// CHECK:         check.use [[FLAG]] role(branch) label("scf.if")
// CHECK-NEXT:    scf.if %is_set
pl.kernel @branch_on_data(%i: i64) {
  pl.section vector {
    %tile = pl.make_tile addr(0) : !pl.tile<1x8xi64, vec>
    %flag = pl.getval %tile[%i] : i64
    %is_set = arith.cmpi eq, %flag, %i : i64
    scf.if %is_set {
      pl.barrier pipe(all)
    }
  }
}
// docs:end

// CHECK-LABEL: pl.kernel @scalars
// CHECK:         [[VALUE:%.*]] = check.follow {{.*}} : !check.shadow
// CHECK-NEXT:    %value = pl.getval
// CHECK-NEXT:    %positive = arith.cmpf
// CHECK-NEXT:    check.use [[VALUE]] role(branch) label("scf.if")
// CHECK-NEXT:    scf.if %positive
// CHECK-NEXT:      pl.call @sum(%tile, %value, [[VALUE]])
pl.kernel @scalars() {
  pl.section vector {
    %tile = pl.make_tile addr(0) : !pl.tile<4x64xf32, vec>
    %first = arith.constant 0 : i64
    %limit = arith.constant 0.0 : f32
    %value = pl.getval %tile[%first] : f32
    %positive = arith.cmpf ogt, %value, %limit : f32
    scf.if %positive {
      pl.call @sum(%tile, %value)
    }
  }
}

// CHECK-LABEL: @arrays
// CHECK:      pl.get_item
// CHECK-NEXT: check.item_read %a, %i{{$}}
// CHECK-NEXT: pl.set_item
// CHECK-NEXT: check.item_written %a, %i
// CHECK-NEXT: pl.get_item
// CHECK-NEXT: check.item_read %a, %i unused
pl.kernel @arrays(%i: i64) {
  %a = pl.make_array : !pl.array<4xi32>
  %old = pl.get_item %a, %i : i32
  pl.set_item %a, %i, %old
  %dropped = pl.get_item %a, %i : i32
}

// Only the field that may get undefined data is followed, and a shadow is checked only once.
// CHECK-LABEL: @structs
// CHECK:      [[READ:%.*]] = check.follow
// CHECK-NEXT: %read = pl.getval
// CHECK-NEXT: check.follow {{.*}}, [[READ]]{{.}}
// CHECK-NEXT: pl.set_field %job, %read field("row")
// CHECK-NEXT: %count = pl.get_field
// CHECK-NEXT: [[ROW:%.*]] = check.follow
// CHECK-NEXT: %row = pl.get_field
// CHECK-NEXT: check.use [[ROW]] role(index)
// CHECK-NEXT: pl.set_validshape
// CHECK-NEXT: pl.set_validshape
pl.kernel @structs(%x: !pl.tensor<4xi64>, %i: i64) {
  pl.section vector {
    %tile = pl.make_tile addr(0) : !pl.tile<4x64xf32, vec>
    %job = pl.make_struct : !pl.struct<"Job", row: i64, count: i64>
    %read = pl.getval %x[%i] : i64
    pl.set_field %job, %read field("row")
    %count = pl.get_field %job field("count") : i64
    %row = pl.get_field %job field("row") : i64
    pl.set_validshape %tile[%row, %count]
    pl.set_validshape %tile[%count, %row]
  }
}
