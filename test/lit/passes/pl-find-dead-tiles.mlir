// RUN: pypto-opt %s --pl-find-dead-tiles | filecheck %s

!tile = !pl.tile<8x8xf32, vec>
!tensor = !pl.tensor<?x8xf32>

// docs:begin
// CHECK-LABEL: @intermediate
// CHECK:       pl.neg %t, %a {hint.unread}
// CHECK-NEXT:  pl.exp %b, %t{{$}}
pl.kernel @intermediate(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %t = pl.make_tile addr(256) : !tile
  %b = pl.make_tile addr(512) : !tile
  pl.fused {
    pl.neg %t, %a
    pl.exp %b, %t
  }
  pl.store %b, %y[%n, %n]
}
// docs:end

// CHECK-LABEL: @overwritten
// CHECK:       pl.mul %b, %a, %a {hint.unread}
pl.kernel @overwritten(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %sums = pl.make_tile addr(256) : !tile
  %b = pl.make_tile addr(512) : !tile
  pl.set_validshape %b[%n, %n]
  pl.fused {
    pl.mul %b, %a, %a
    pl.reduce_sum %sums, %b, %a dim(0)
  }
  pl.neg %b, %sums
  pl.store %b, %y[%n, %n]
}

// CHECK-LABEL: @reshaped_before_it_is_overwritten
// CHECK-NOT:   hint.unread
pl.kernel @reshaped_before_it_is_overwritten(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %sums = pl.make_tile addr(256) : !tile
  %b = pl.make_tile addr(512) : !tile
  pl.fused {
    pl.mul %b, %a, %a
    pl.reduce_sum %sums, %b, %a dim(0)
  }
  pl.set_validshape %b[%n, %n]
  pl.neg %b, %sums
  pl.store %b, %y[%n, %n]
}

pl.kernel @read_through_an_alias(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %t = pl.make_tile addr(256) : !tile
  %b = pl.make_tile addr(512) : !tile
  %alias = pl.make_tile addr(32) : !tile
  pl.fused {
    pl.neg %t, %a
    pl.exp %b, %t
  }
  pl.store %alias, %y[%n, %n]
}

pl.kernel @within_reach_of_an_unbounded_shape(%y: !tensor, %n: i64) {
  %a = pl.make_tile addr(0) : !tile
  %t = pl.make_tile addr(256) : !tile
  %b = pl.make_tile addr(512) : !tile
  pl.set_validshape %a[%n, %n]
  pl.fused {
    pl.neg %t, %a
    pl.exp %b, %t
  }
  pl.store %a, %y[%n, %n]
}

// A larger `b` would read what an earlier trip has left in `t`.
pl.kernel @shapes_may_differ(%n: i64) {
  %c8 = arith.constant 8 : i64
  %a = pl.make_tile addr(512) : !tile
  %t = pl.make_tile addr(0) : !tile
  %b = pl.make_tile addr(1024) : !tile
  scf.for %i = %n to %n step %n : i64 {
    %rows = arith.minsi %i, %c8 : i64
    pl.set_validshape %t[%rows, %c8]
    pl.fused {
      pl.neg %t, %a
      pl.exp %b, %t
    }
  }
}
