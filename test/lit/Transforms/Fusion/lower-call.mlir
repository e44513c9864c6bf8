// RUN: kernel-opt %s --fuse | FileCheck %s

!t = !graph.tensor<100 x f32>

module @copy attributes {tile.version = 1} {
  func.func @copy(%x: !tile.view<?xf32>, %y: !tile.view<?xf32>) {
    %zero = arith.constant 0 : i64
    %fill = arith.constant 7.0 : f32
    %tile = tile.load %x[%zero] along [0] fill %fill : !tile.view<?xf32> -> tensor<128xf32>
    tile.store %tile, %y[%zero] along [0] : tensor<128xf32> -> !tile.view<?xf32>
    return
  }
}

// CHECK-LABEL: func @maps_replace_loads_and_stores
// CHECK: plan.alloc
// CHECK-NOT: plan.alloc
// CHECK: plan.launch {{.*}} fused ["exp", "copy", "negate"]
// CHECK-LABEL: func @copy
// CHECK: %[[EXP:.*]] = math.exp
// CHECK: %[[TILE:.*]] = arith.select %{{.*}}, %[[EXP]], %{{.*}}
// CHECK: %[[NEGATED:.*]] = arith.negf %[[TILE]]
// CHECK: tile.store %[[NEGATED]]
// CHECK-NOT: tile.store
func.func @maps_replace_loads_and_stores(%x: !t) -> !t {
  %in = graph.map "exp" (%x) : (!t) -> !t {
  ^bb0(%a: f32):
    %b = math.exp %a : f32
    graph.yield %b : f32
  }
  %empty = graph.empty : !t
  %out = graph.call @copy grid [1, 1, 1] (%in, %empty) parameters [0, 1] writes [1] : (!t, !t) -> !t
  %y = graph.map "negate" (%out) : (!t) -> !t {
  ^bb0(%a: f32):
    %b = arith.negf %a : f32
    graph.yield %b : f32
  }
  return %y : !t
}
