// RUN: pypto-opt %s --check-undefined-in-threads | pypto-opt | filecheck %s
// RUN: pypto-opt %s -p check-undefined-in-threads > %t && pypto-opt %s -p check-undefined-in-threads,check-undefined-in-threads | diff %t -

// docs:begin
// CHECK-LABEL: @copy
// CHECK-NEXT: %[[ORIGIN:.*]] = check.load_origin %tile, %i, %i : i8
// CHECK-NEXT: simt.load
// CHECK-NEXT: arith.addf
// CHECK-NEXT: check.store_origin %[[ORIGIN]], %tile, %i, %j
// CHECK-NEXT: simt.store %tile
// CHECK-NEXT: check.use_origin %[[ORIGIN]] sink(memory)
// CHECK-NEXT: simt.store %out
simt.func @copy(%tile: !pl.tile<8x8xf32, vec>, %out: !pl.tensor<8xf32>, %i: i64, %j: i64) max_threads(32) {
  %value = simt.load %tile[%i, %i] : f32
  %twice = arith.addf %value, %value : f32
  simt.store %tile[%i, %j], %twice
  simt.store %out[%j], %twice
}
// docs:end

// The first branch stays within the tile, and the second does not.
// CHECK-LABEL: @branches
// CHECK-NEXT: %[[ORIGIN:.*]] = check.load_origin
// CHECK-NEXT: simt.load
// CHECK-NEXT: scf.if
// CHECK-NEXT:   check.store_origin %[[ORIGIN]]
// CHECK:      check.use_origin %[[ORIGIN]] sink(branch)
// CHECK-NEXT: scf.if
// CHECK-NEXT:   simt.barrier
simt.func @branches(%tile: !pl.tile<8x32xi1, vec>, %i: i64, %flag: i1) max_threads(32) {
  %value = simt.load %tile[%i, %i] : i1
  scf.if %value {
    simt.store %tile[%i, %i], %flag
  }
  scf.if %value {
    simt.barrier scope(block)
  }
}

// CHECK-LABEL: @carried
// CHECK:      %{{.*}}, %[[LAST:.*]] = scf.for {{.*}} -> (i64, i8)
// CHECK:        %[[WORST:.*]] = arith.maxui
// CHECK-NEXT:   scf.yield %next, %[[WORST]] : i64, i8
// CHECK:      check.use_origin %[[LAST]] sink(index)
simt.func @carried(%tile: !pl.tile<8x8xi64, vec>, %out: !pl.tensor<8xi64>, %n: i64) max_threads(32) {
  %total = scf.for %i = %n to %n step %n iter_args(%sum = %n) -> (i64) : i64 {
    %value = simt.load %tile[%i, %i] : i64
    %next = arith.addi %sum, %value : i64
    scf.yield %next : i64
  }
  simt.store %out[%total], %n
}

// CHECK-LABEL: @warp
// CHECK:      %[[FIRST:.*]] = check.shuffle_origin %first : i8
// CHECK:      %[[SECOND:.*]] = check.shuffle_origin %second origin(%[[FIRST]]) : i8
// CHECK-NEXT: check.update_origin %[[SECOND]], %tile, %i, %i label("simt.atomic_add")
simt.func @warp(%tile: !pl.tile<8x8xi32, vec>, %i: i64, %k: i32) max_threads(32) {
  %first = simt.shuffle %k, %k, %k kind(xor) : i32
  %second = simt.shuffle %first, %k, %k kind(xor) : i32
  %old = simt.atomic %tile[%i, %i], %second kind(add) : i32
}

// CHECK-LABEL: @tensors_only
// CHECK-NOT:  check.
simt.func @tensors_only(%x: !pl.tensor<8xi64>, %i: i64) max_threads(32) {
  %value = simt.load %x[%i] : i64
  simt.store %x[%value], %value
}

// CHECK-LABEL: @launches
// CHECK:      simt.launch @warp{{.*}} {pypto.clients = ["check.undefined"]}
// CHECK-NEXT: simt.launch @tensors_only(%x, %n) threads(%n, %n, %n){{$}}
pl.kernel @launches(%x: !pl.tensor<8xi64>, %n: i64, %k: i32) {
  %tile = pl.make_tile addr(0) : !pl.tile<8x8xi32, vec>
  simt.launch @warp(%tile, %n, %k) threads(%n, %n, %n)
  simt.launch @tensors_only(%x, %n) threads(%n, %n, %n)
}
