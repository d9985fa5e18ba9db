// RUN: pypto-opt %s --vf-fuse-squeeze-stores | filecheck %s

!tile = !pl.tile<8x64xf32, vec>
!reg = !vf.reg<f32>
!mask = !vf.mask<b32>

// docs:begin
// CHECK-LABEL: @append(
// CHECK-NEXT:  vf.compress_store %t, %x, %chosen
// CHECK-NEXT:  }
pl.vector_function @append(%t: !tile, %x: !reg, %chosen: !mask) {
  %kept = vf.squeeze %x, %chosen : !reg
  vf.squeeze_store %t, %kept
}
// docs:end

// The new op stands where the store did, after the load of what it overwrites.
// CHECK-LABEL: @memory_in_between(
// CHECK-NEXT:  vf.load_align
// CHECK-NEXT:  %later = vf.offset
// CHECK-NEXT:  vf.compress_store %later, %x, %chosen
pl.vector_function @memory_in_between(%t: !tile, %x: !reg, %chosen: !mask, %n: i64) {
  %kept = vf.squeeze %x, %chosen : !reg
  %old = vf.load_align %t, %n : !reg
  %later = vf.offset %t, %n : !vf.ptr<f32>
  vf.squeeze_store %later, %kept
}

// CHECK-LABEL: @squeeze_that_sets_no_count_in_between(
// CHECK-NEXT:  %other = vf.squeeze
// CHECK-NEXT:  vf.compress_store %t, %x, %chosen
pl.vector_function @squeeze_that_sets_no_count_in_between(%t: !tile, %x: !reg, %chosen: !mask) {
  %kept = vf.squeeze %x, %chosen : !reg
  %other = vf.squeeze %x, %chosen mode(no_store_reg) : !reg
  vf.squeeze_store %t, %kept
}

// Nothing below is fused.
// CHECK-LABEL: @no_mask(
// CHECK-NOT:   vf.compress_store
pl.vector_function @no_mask(%t: !tile, %x: !reg) {
  %kept = vf.squeeze %x : !reg
  vf.squeeze_store %t, %kept
}

pl.vector_function @result_used_again(%t: !tile, %x: !reg, %chosen: !mask, %n: i64) {
  %kept = vf.squeeze %x, %chosen : !reg
  vf.squeeze_store %t, %kept
  vf.store_align %t, %n, %kept
}

// The store takes the count of some earlier squeeze.
pl.vector_function @squeeze_sets_no_count(%t: !tile, %x: !reg, %chosen: !mask) {
  %kept = vf.squeeze %x, %chosen mode(no_store_reg) : !reg
  vf.squeeze_store %t, %kept
}

pl.vector_function @count_is_replaced(%t: !tile, %x: !reg, %chosen: !mask, %others: !mask) {
  %kept = vf.squeeze %x, %chosen : !reg
  %unused = vf.squeeze %x, %others : !reg
  vf.squeeze_store %t, %kept
}

pl.vector_function @count_may_be_used_up(%t: !tile, %x: !reg, %chosen: !mask, %flag: i1) {
  %kept = vf.squeeze %x, %chosen : !reg
  scf.if %flag {
    vf.squeeze_store %t, %x
  }
  vf.squeeze_store %t, %kept
}

// The second trip must fault, with nothing pending.
pl.vector_function @store_in_a_loop(%t: !tile, %x: !reg, %chosen: !mask, %n: i64) {
  %kept = vf.squeeze %x, %chosen : !reg
  scf.for %i = %n to %n step %n : i64 {
    vf.squeeze_store %t, %kept
  }
}

// If the store is skipped, the count stays pending for the next function.
pl.vector_function @exit_in_between(%t: !tile, %x: !reg, %chosen: !mask, %flag: i1) {
  pl.scope "return" {
    %kept = vf.squeeze %x, %chosen : !reg
    scf.if %flag {
      pl.exit "return"
    }
    vf.squeeze_store %t, %kept
  }
}
