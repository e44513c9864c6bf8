// RUN: kernel-opt %s --target=sm_90 --emit=report | FileCheck %s
// RUN: kernel-opt %s --target=sm_90 --emit=summary | FileCheck %s --check-prefix=JSON
// RUN: kernel-opt %s --target=sm_90 --emit=svg | FileCheck %s --check-prefix=SVG

// Along tp, 2,500 ranks hold 4 of the 10,001 columns, one holds 1, and the rest none.
// CHECK: mesh: dp = 4096 (s0), tp = 3000 (s1)
// CHECK: all-reduce over tp: 1 time, 512 bytes
// CHECK-NEXT: peak memory of 10240000 ranks (dp 0-4095, tp 0-2499):
// CHECK-NEXT: device: 896 bytes: arguments 384, results 512, arena 0
// CHECK-NEXT: peak memory of 4096 ranks (dp 0-4095, tp 2500):
// CHECK-NEXT: device: 608 bytes: arguments 96,
// CHECK-NEXT: peak memory of 2043904 ranks (dp 0-4095, tp 2501-2999):
// CHECK-NEXT: device: 512 bytes: arguments 0,
// CHECK: start 1: all-reduce over tp, 512 bytes
// CHECK-NEXT: print-plan.mlir:[[#]]: %y = graph.contract
// CHECK-NEXT: cause:
// CHECK: wait for 1

// JSON: "axes": [
// JSON-NEXT: "tp"
// JSON: "bytes": 512,
// JSON: "kind": "all_reduce",
// JSON: "peak": 896,
// JSON-NEXT: "ranks": 10240000,

// SVG: >896 bytes: device<
// SVG: >all-reduce over tp<
// SVG-NEXT: >512 bytes<

!x = !graph.tensor<8 x 10001 x f32>
!w = !graph.tensor<10001 x 16 x f32>
!y = !graph.tensor<8 x 16 x f32>

module attributes {graph.version = 1} {
  func.func @layer(%x: !x {coll.placement = #coll.placement<[_, "tp"]>},
                   %w: !w {coll.placement = #coll.placement<["tp", _]>})
      -> (!y {coll.placement = #coll.placement<[_, _]>})
      attributes {coll.mesh = #coll.mesh<"dp" = 4096, "tp" = 3000>} {
    %y = graph.contract %x, %w : (!x, !w) -> !y
    return %y : !y
  }
}
