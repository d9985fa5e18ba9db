// Every op, lowered, is IR that this tool and upstream MLIR both read back in both forms.

// RUN: cat %S/../run/*.mlir %s > %t.mlir
// RUN: pypto-opt %t.mlir --host-pipeline -o %t.custom
// RUN: filecheck %s < %t.custom
// RUN: pypto-opt %t.custom --print-op-generic -o %t.reprinted
// RUN: pypto-opt %t.mlir --host-pipeline='optimize=false cpu=%baseline-cpu' --print-op-generic -o %t.generic
// RUN: pypto-opt %t.generic -o %t.portable
// RUN: pypto-opt %s --host-pipeline=check=true -o %t.checked
// RUN: %upstream-parse %t.checked %t.custom %t.reprinted %t.generic %t.portable

// CHECK: llvm.func
// CHECK-NOT: {{^ *(%.* = )?"?(vf|pl)\.}}
pl.vector_function @floats(%t: !pl.tile<2x128xf16, vec>, %n: i64, %count: i32, %half: f16) {
  %upper = vf.offset %t, %n : !vf.ptr<f16>
  %a = vf.load_align %upper, %n : !vf.reg<f16>
  %tail = vf.update_mask %count : !vf.mask<b16>
  %less = vf.lt %a, %half, %tail : !vf.mask<b16>
  %magnitude = vf.abs %a, %less : !vf.reg<f16>
  %sum = vf.add %a, %magnitude, %tail merge(%a) : !vf.reg<f16>
  %brain = vf.bit_cast %sum : !vf.reg<bf16>
  %doubled = vf.add %brain, %brain : !vf.reg<bf16>
  %highest = vf.full %doubled pos(highest) : !vf.reg<bf16>
  %bytes = vf.bit_cast %highest : !vf.reg<ui8>
  %fine = vf.mask_cast %less : !vf.mask<b8>
  vf.store_align %t, %n, %bytes, %fine
}

pl.kernel @everything_else(%x: !pl.tensor<?x128xf16>, %n: i64, %count: i32, %real: f32) {
  %ring = pl.make_tile_group addrs([0, 512]) : !pl.tile_group<2, !pl.tile<2x128xf16, vec>>
  %t = pl.next %ring : !pl.tile<2x128xf16, vec>
  %other = pl.slot %ring, %n : !pl.tile<2x128xf16, vec>
  %block = pl.get_block_idx : i64
  pl.set_validshape %ring[%n, %n]
  pl.mutex_lock %n pipe(mte2)
  pl.load_tile %t, %x[%block, %n]
  pl.mutex_unlock %n pipe(mte2)
  pl.sync_src %n set_pipe(mte2) wait_pipe(v)
  pl.sync_dst %n set_pipe(mte2) wait_pipe(v)
  %remainder = pl.mod %real, %real : f32
  %half = pl.convert %remainder : f16
  %rounded = pl.convert %real : i64
  %shifted = pl.lshift %rounded, %n : i64
  pl.add %t, %t, %other
  pl.add %t, %t, %half
  pl.call @floats(%t, %shifted, %count, %half)
  pl.store_tile %t, %x[%block, %n]
}
