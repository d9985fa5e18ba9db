// RUN: pypto-opt %s --check-hazards | pypto-opt | filecheck %s
// RUN: pypto-opt %s --check-hazards --check-hazards | filecheck %s
// RUN: pypto-opt %s -p 'check-hazards{silent},check-hazards' | filecheck %s
// RUN: pypto-opt %s -p 'check-hazards{silent}' | filecheck %s --check-prefix SILENT

// SILENT: check.open_log {{.*}} sites(3) silent :

!tile = !pl.tile<1x64xf32, vec>

// docs:begin
// CHECK-LABEL: @copy(
// CHECK:      vf.load_align
// CHECK-NEXT: check.run_access {{.*}} site(0) label("vf.load_align") lanes(64) unit(4) tiles([0]){{$}}
// CHECK:      check.run_access {{.*}} site(1) label("vf.store_align") lanes(64) unit(4) tiles([1]) follows([0]) writes ahead
// CHECK-NEXT: vf.store_align
pl.vector_function @copy(%src: !tile, %dst: !tile, %n: i64) {
  %x = vf.load_align %src, %n : !vf.reg<f32>
  vf.store_align %dst, %n, %x
}
// docs:end

// A store follows the loads that it is computed from. A load counts only in the lanes that are used.
// CHECK-LABEL: @in_place(
// CHECK-NEXT: %[[START:.*]], %[[END:.*]], %[[OWN:.*]] = check.tile_bounds %t, %t
// CHECK-NEXT: %[[LOG:.*]] = check.open_log [%t][%[[START]], %[[END]], %[[OWN]]] sites(3) :
// CHECK:      vf.load_align
// CHECK-NEXT: check.run_access %[[LOG]], %t, %n{{.*}}%tail{{.*}} site(0) label("vf.load_align") lanes(64) unit(4) tiles([0]){{$}}
// CHECK:      check.run_access {{.*}} site(1) label("vf.store_align") lanes(64) unit(4) tiles([0]) follows([0]) writes ahead
// CHECK-NEXT: vf.store_align
// CHECK-NEXT: check.mem_bar %[[LOG]] mode(vst_vst)
// CHECK:      check.run_access {{.*}} site(2) label("vf.store_align") lanes(64) unit(2) tiles([0]) writes ahead
// CHECK-NEXT: vf.store_align
// CHECK-NEXT: check.close_log %[[LOG]]
// CHECK-NEXT: }
pl.vector_function @in_place(%t: !pl.tile<1x64xui32, vec>, %n: i64, %count: i32) {
  %tail = vf.update_mask %count : !vf.mask<b32>
  %x = vf.load_align %t, %n : !vf.reg<ui32>
  vf.store_align %t, %n, %x, %tail
  vf.mem_bar mode(vst_vst)
  %zero = pl.zero : !vf.reg<ui32>
  vf.store_align %t, %n, %zero dist(pack)
}

// CHECK-LABEL: @scattered(
// CHECK:      check.block_access {{.*}} site(0) label("vf.load_align") lanes(256) unit(1) tiles([0])
// CHECK:      check.indexed_access {{.*}} site(1) label("vf.scatter") lanes(64) unit(4) tiles([1]) follows([0]) writes
// CHECK:      check.squeezed_bytes
// CHECK-NEXT: vf.squeeze_store
// CHECK-NEXT: check.squeezed_bytes
// CHECK:      check.run_access {{.*}} site(2) label("vf.squeeze_store_unalign")
pl.vector_function @scattered(%a: !pl.tile<1x64xui32, vec>, %b: !pl.tile<1x64xui32, vec>, %n: i64, %stride: i16) {
  %x = vf.load_blocks %a, %n, %stride : !vf.reg<ui32>
  vf.scatter %b, %x, %x
  vf.squeeze_store %b, %x
}

// The mask of a later use is made again at the load, and is led back through a shuffle.
// CHECK-LABEL: @first_half(
// CHECK:      vf.load_align
// CHECK-NEXT: %[[FEW:.*]] = vf.update_mask %count
// CHECK-NEXT: %[[NONE:.*]] = vf.create_mask pattern(allf)
// CHECK-NEXT: vf.mask_de_interleave %[[FEW]], %[[NONE]] width(32)
// CHECK:      vf.mask_or
// CHECK-NEXT: check.run_access {{.*}} site(0)
pl.vector_function @first_half(%src: !tile, %dst: !tile, %n: i64, %count: i32) {
  %x = vf.load_align %src, %n : !vf.reg<f32>
  vf.mem_bar mode(vld_vst)
  %low, %high = vf.interleave %x, %x : !vf.reg<f32>, !vf.reg<f32>
  %few = vf.update_mask %count : !vf.mask<b32>
  vf.store_align %dst, %n, %low, %few
}

// CHECK-LABEL: @consumers(
// CHECK:      check.run_access {{.*}}reduced
// CHECK:      check.indexed_access {{.*}}steers{{.*}} site(1)
// CHECK-NOT:  steers
pl.vector_function @consumers(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  %x = vf.load_align %t, %n : !vf.reg<ui32>
  %top = vf.reduce_max %x : !vf.reg<ui32>
  %index = vf.gather %t, %top : !vf.reg<ui32>
  %y = vf.gather %t, %index : !vf.reg<ui32>
}

// CHECK-LABEL: @no_accesses(
// CHECK-NOT:  check.
pl.vector_function @no_accesses() {
  vf.mem_bar mode(vv_all)
}
