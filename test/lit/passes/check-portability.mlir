// RUN: pypto-opt %s --check-portability | pypto-opt | filecheck %s
// RUN: pypto-opt %s --check-portability > %t && pypto-opt %s -p check-portability,check-portability | diff %t -

// docs:begin
// CHECK-LABEL: @registers
// CHECK-NEXT: %whole = vf.truncate %x, %mask :
// CHECK-NEXT: %[[NEAREST:.*]] = vf.truncate %x, %mask round_mode(cast_rint)
// CHECK-NEXT: check.portable %whole, %[[NEAREST]] ambiguity(truncate)
func.func @registers(%x: !vf.reg<f32>, %mask: !vf.mask<b32>) {
  %whole = vf.truncate %x, %mask {ambiguous.truncate} : !vf.reg<f32>
  func.return
}

// CHECK-LABEL: @merge
// CHECK:      %[[NARROW:.*]] = pl.convert %n : i32
// CHECK-NEXT: %[[WRAPPED:.*]] = pl.convert %[[NARROW]] unsigned : i64
// CHECK-NEXT: check.portable %n, %[[WRAPPED]] ambiguity(integer_merge)
pl.kernel @merge() {
  %cell = pl.cell : !pl.cell<i64>
  %n = pl.get %cell {ambiguous.integer_merge = ui32} : i64
}
// docs:end

// A divisor may be zero in 32 bits alone.
// CHECK-LABEL: @two_marks
// CHECK:      %[[DIVISOR:.*]] = arith.select
// CHECK-NEXT: pl.mod %{{.*}}, %[[DIVISOR]]
// CHECK:      check.portable %rest, %{{.*}} ambiguity(integer_element)
// CHECK:      check.portable %rest, %{{.*}} ambiguity(integer_division)
pl.kernel @two_marks(%a: i64, %b: i64) {
  %rest = pl.mod %a, %b {ambiguous.integer_element = si32, ambiguous.integer_division} : i64
}

// CHECK-LABEL: @sum
// CHECK:      vf.shift_left %sum
// CHECK-NEXT: %[[LOW:.*]] = vf.shift_right
// CHECK-NEXT: check.portable %sum, %[[LOW]] ambiguity(narrow_sum)
func.func @sum(%x: !vf.reg<i16>) {
  %sum = vf.reduce_sum %x {ambiguous.narrow_sum} : !vf.reg<i32>
  func.return
}

// CHECK-LABEL: @misplaced_marks
// CHECK-NOT:  {{check.portable|ambiguous}}
pl.kernel @misplaced_marks(%a: i64, %f: f32) {
  %0 = arith.addi %a, %a {ambiguous.integer_element = f32, ambiguous.integer_merge = si8} : i64
  %1 = arith.addf %f, %f {ambiguous.integer_element = si32, ambiguous.truncate} : f32
  %2 = pl.mod %f, %f {ambiguous.integer_division, ambiguous.narrow_sum} : f32
}

// CHECK-LABEL: @pitches(
func.func @pitches(%nd: !pl.tile<32x32xf16, vec>, %nz: !pl.tile<32x32xf16, vec, layout = nz, compact = as_written>, %packed: !pl.tile<32x32xf16, vec, layout = nz, compact = 1>) {
  // CHECK-NEXT: pl.move %nd, %nz[] {pypto.clients = ["check.pitches"]}
  pl.move %nd, %nz[]
  // These have one pitch, whatever the default.
  // CHECK-NOT:  check.pitches
  pl.move %nz, %nd[]
  pl.move %nd, %packed[]
  func.return
}
