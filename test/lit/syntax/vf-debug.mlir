// RUN: pypto-opt %s | pypto-opt | filecheck %s
// RUN: pypto-opt %s --print-op-generic | pypto-opt | filecheck %s

func.func @dumping(%x: !vf.reg<f32>, %m: !vf.mask<b16>, %raw: !vf.mask<any>, %lanes: vector<64xi1>) {
  // CHECK: vf.dump %x flag("x") located
  vf.dump %x flag("x") located
  // CHECK-NEXT: vf.dump %m
  vf.dump %m
  // CHECK-NEXT: vf.dump %raw
  vf.dump %raw
  // CHECK-NEXT: vf.dump %lanes
  vf.dump %lanes
  func.return
}
