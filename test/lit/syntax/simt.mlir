// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

// CHECK: simt.func @thread(%x: !pl.tensor<64xi32>, %i: i64, %flag: i1) max_threads(64) {
simt.func @thread(%x: !pl.tensor<64xi32>, %i: i64, %flag: i1) max_threads(64) {
  // CHECK-NEXT: %column = simt.thread_idx axis(x) : i32
  %column = simt.thread_idx axis(x) : i32
  // CHECK-NEXT: %rows = simt.block_dim axis(y) : i32
  %rows = simt.block_dim axis(y) : i32
  // CHECK-NEXT: %block = simt.block_idx axis(z) : i32
  %block = simt.block_idx axis(z) : i32
  // CHECK-NEXT: %blocks = simt.grid_dim axis(x) : i32
  %blocks = simt.grid_dim axis(x) : i32
  // CHECK-NEXT: %thread = simt.linear_thread_idx : i32
  %thread = simt.linear_thread_idx : i32
  // CHECK-NEXT: %warp = simt.warp_idx : i32
  %warp = simt.warp_idx : i32
  // CHECK-NEXT: %lane = simt.lane_id : i32
  %lane = simt.lane_id : i32
  // CHECK-NEXT: %below = simt.lane_mask relation(lt) : i32
  %below = simt.lane_mask relation(lt) : i32
  // CHECK-NEXT: %value = simt.load %x[%i] : i32
  %value = simt.load %x[%i] : i32
  // CHECK-NEXT: simt.store %x[%i], %value
  simt.store %x[%i], %value
  // CHECK-NEXT: %ticket = simt.atomic %x[%i], %value kind(add) : i32
  %ticket = simt.atomic %x[%i], %value kind(add) : i32
  // CHECK-NEXT: %holder = simt.atomic %x[%i], %value compare(%lane) kind(cas) polled : i32
  %holder = simt.atomic %x[%i], %value compare(%lane) kind(cas) polled : i32
  // CHECK-NEXT: simt.barrier scope(block)
  simt.barrier scope(block)
  // CHECK-NEXT: simt.fence scope(grid)
  simt.fence scope(grid)
  // CHECK-NEXT: simt.nop cycles(10)
  simt.nop cycles(10)
  // CHECK-NEXT: simt.poll %flag
  simt.poll %flag
  // CHECK-NEXT: simt.pause
  simt.pause
  // CHECK-NEXT: %voters = simt.ballot %flag : i32
  %voters = simt.ballot %flag : i32
  // CHECK-NEXT: %has_voted = simt.in_mask %voters : i1
  %has_voted = simt.in_mask %voters : i1
  // CHECK-NEXT: %largest = simt.reduce %value kind(max) unsigned : i32
  %largest = simt.reduce %value kind(max) unsigned : i32
  // CHECK-NEXT: %partner = simt.shuffle %value, %lane, %rows kind(xor) : i32
  %partner = simt.shuffle %value, %lane, %rows kind(xor) : i32
  // CHECK-NEXT: %group = simt.segment %i, %rows : i32
  %group = simt.segment %i, %rows : i32
  // CHECK-NEXT: %ranks = simt.group_ballot %group, %flag : i32
  %ranks = simt.group_ballot %group, %flag : i32
  // CHECK-NEXT: %half = simt.partition %group, %flag : i32
  %half = simt.partition %group, %flag : i32
  // CHECK-NEXT: %first = simt.group_shuffle %half, %value, %i kind(index) : i32
  %first = simt.group_shuffle %half, %value, %i kind(index) : i32
  // CHECK-NEXT: simt.group_sync %half
  simt.group_sync %half
}

// CHECK: simt.func @warp(%x: !pl.tensor<64xi32>, %base: i64, %lanes: i32) max_threads(64) vectorized {
simt.func @warp(%x: !pl.tensor<64xi32>, %base: i64, %lanes: i32) max_threads(64) vectorized {
  // CHECK-NEXT: %point = simt.resume_point : i32
  %point = simt.resume_point : i32
  // CHECK-NEXT: %i = simt.ramp %base stride(-2) : vector<32xi64>
  %i = simt.ramp %base stride(-2) : vector<32xi64>
  // CHECK-NEXT: %value = simt.load %x[%i] active(%lanes) : vector<32xi32>
  %value = simt.load %x[%i] active(%lanes) : vector<32xi32>
  // CHECK-NEXT: %narrow = pl.convert %value : vector<32xi8>
  %narrow = pl.convert %value : vector<32xi8>
  // CHECK-NEXT: simt.spill %value slot(0)
  simt.spill %value slot(0)
  // CHECK-NEXT: simt.barrier active(%lanes) scope(block) resume_at(1)
  simt.barrier active(%lanes) scope(block) resume_at(1)
  // CHECK-NEXT: %again = simt.reload slot(0) : vector<32xi32>
  %again = simt.reload slot(0) : vector<32xi32>
}

// CHECK: pl.kernel @kernel(%x: !pl.tensor<64xi32>, %n: i64, %flag: i1) {
pl.kernel @kernel(%x: !pl.tensor<64xi32>, %n: i64, %flag: i1) {
  // CHECK-NEXT: simt.launch @thread(%x, %n, %flag) threads(%n, %n, %n)
  simt.launch @thread(%x, %n, %flag) threads(%n, %n, %n)
  // CHECK-NEXT: simt.launch @thread(%x, %n, %flag) threads(%n, %n, %n) grid(%n, %n, %n)
  simt.launch @thread(%x, %n, %flag) threads(%n, %n, %n) grid(%n, %n, %n)
}
