// RUN: pypto-opt %s --pl-drop-hints | filecheck %s

!tile = !pl.tile<8x64xf32, vec>
!tensor = !pl.tensor<?x64xf32>

// docs:begin
// CHECK-LABEL: @copy_elision(
// CHECK-NEXT:  %a = pl.make_tile addr(0) : !pl.tile
// CHECK-NEXT:  pl.exp %a, %a
// CHECK-NEXT:  pl.store %a, %y[%n, %n]{{$}}
// CHECK-NEXT:  }
pl.kernel @copy_elision(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) {hint.constant_descriptor = array<i64: 0>} : !tile
  %to = pl.expect_store %a, %y[%n, %n] borrows : !pl.destination
  pl.compute_into [%to] {
    pl.exp %a, %a
  }
  pl.store %a, %y[%n, %n] borrows
}
// docs:end

// CHECK-LABEL: @nested_wrappers_keep_their_order(
// CHECK-NEXT:  pl.make_tile
// CHECK-NEXT:  scf.if
// CHECK-NEXT:    pl.load %a, %y[%n, %n]{{$}}
// CHECK-NEXT:    pl.neg %a, %a
// CHECK-NEXT:    pl.exp %a, %a
// CHECK-NEXT:  }
pl.kernel @nested_wrappers_keep_their_order(%y: !tensor, %n: i64, %flag: i1) {
  %a = pl.make_tile addr(0) : !tile
  scf.if %flag {
    pl.load %a, %y[%n, %n] borrows
    pl.recall_tiles
    %to = pl.expect_store %a, %y[%n, %n] borrows : !pl.destination
    pl.guard_store %to, %flag
    pl.compute_into [%to] {
      pl.fused {
        pl.neg %a, %a
        pl.exp %a, %a
      }
    }
  }
}

// CHECK-LABEL: @announcement_without_a_result(
// CHECK-NEXT:  pl.make_tile
// CHECK-NEXT:  }
pl.kernel @announcement_without_a_result(%y: !tensor, %n: i64, %flag: i1) {
  %a = pl.make_tile addr(0) : !tile
  pl.expect_store %a, %y[%n, %n] borrows
  pl.guard_store %a, %flag
}

// Even a malformed or an unknown hint goes, and no other attribute does.
// CHECK-LABEL: @attributes(
// CHECK-SAME:  ) attributes {note} {
// CHECK-NEXT:  scf.for
// CHECK-NEXT:    vf.add %x, %x {hinted} :
// CHECK-NEXT:  }{{$}}
pl.vector_function @attributes(%x: !vf.reg<f32>, %n: i64) attributes {hint.ctrl = "all", note} {
  scf.for %i = %n to %n step %n : i64 {
    %sum = vf.add %x, %x {hint.any_nan, hint.unknown, hinted} : !vf.reg<f32>
  } {hint.counter_range = array<i64: 0, 7>}
}

// CHECK-LABEL: @compress_store_is_split(
// CHECK-NEXT:  %[[KEPT:.*]] = vf.squeeze %x, %mask : !vf.reg<f32>
// CHECK-NEXT:  vf.squeeze_store %t, %[[KEPT]]
// CHECK-NEXT:  }
pl.vector_function @compress_store_is_split(%t: !tile, %x: !vf.reg<f32>, %mask: !vf.mask<b32>) {
  vf.compress_store %t, %x, %mask
}

// CHECK-NOT: @probes
pl.vector_function @probes(%t: !tile, %n: i64) {
  vf.probe %t, %n label("vf.load_align") lanes(64) unit(4) alignment(32)
}

// CHECK:      @executor({{.*}}, %n: i64) {
// CHECK-NEXT: vf.load_align %t, %n :
pl.vector_function @executor(%t: !tile, %n: i64) inspector(@probes) {
  %x = vf.load_align %t, %n {hint.tile = array<i64: 0>} : !vf.reg<f32>
}

// A call still needs this function, whoever names it as an inspector.
// CHECK-LABEL: @called_too(
// CHECK-NEXT:  }
pl.vector_function @called_too(%t: !tile, %n: i64) {
  vf.probe %t, %n label("vf.load_align") lanes(64) unit(4) alignment(32)
}

// CHECK-NEXT: @other_executor({{.*}}, %n: i64) {
pl.vector_function @other_executor(%t: !tile, %n: i64) inspector(@called_too) { }

// CHECK-LABEL: @calls(
// CHECK:       pl.call @executor(%a, %n){{$}}
pl.kernel @calls(%n: i64) {
  %a = pl.make_tile addr(0) : !tile
  pl.call @executor(%a, %n) borrows
  pl.call @called_too(%a, %n)
}
