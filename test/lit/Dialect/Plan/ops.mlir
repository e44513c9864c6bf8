// RUN: kernel-opt %s | kernel-opt | FileCheck %s

!x = !graph.tensor<s0 x f32>
!v = !tile.view<?xf32>

module @scale { func.func @scale(%x: !v, %count: i64, %factor: f64) { return } }

func.func @plan(%factor: !graph.tensor<f64> {graph.scalar}) -> !x
    attributes {graph.symbols = array<i64: 8>} {
  // CHECK: %[[Y:.*]] = plan.alloc : !graph.tensor<s0 x f32>
  %y = plan.alloc : !x
  // CHECK: %[[LOW:.*]] = plan.slot : () -> !graph.tensor<s0 x f32>
  %low = plan.slot : () -> !x
  // CHECK: plan.slot above %[[LOW]] :
  %high = plan.slot above %low : (!x) -> !x
  // CHECK: plan.borrow %[[Y]] : (!graph.tensor<s0 x f32>) -> !graph.tensor<s0 x f16>
  %inside = plan.borrow %y : (!x) -> !graph.tensor<s0 x f16>
  // CHECK: plan.window %[[Y]] at [s0 - 1] shape [s0] strides [-1]
  %window = plan.window %y at [s0 - 1] shape [s0] strides [-1] : !x -> !v
  // CHECK: plan.size [2 * s0]
  %count = plan.size [2 * s0]
  // CHECK: plan.launch @scale on 1 grid [s0, 1, 1]{{.*}} writes [0] fused ["multiply"] unfused ["why"]
  plan.launch @scale on 1 grid [s0, 1, 1] (%window, %count, %factor) writes [0]
      fused ["multiply"] unfused ["why"] : (!v, i64, !graph.tensor<f64>)
  // CHECK: %[[DONE:.*]] = plan.record on 1
  %done = plan.record on 1
  // CHECK: plan.wait %[[DONE]] on 0
  plan.wait %done on 0
  // CHECK: plan.alloc in "host" :
  %kept = plan.alloc in "host" : !x
  %from = plan.window %y at [0] shape [s0] strides [1] : !x -> !v
  %to = plan.window %kept at [0] shape [s0] strides [1] : !x -> !v
  // CHECK: %[[FLIGHT:.*]] = plan.start transfer over [] (%{{.*}}) into (%{{.*}}) because "why"
  %flight = plan.start transfer over [] (%from) into (%to) because "why" : (!v) -> !v
  // CHECK: plan.finish %[[FLIGHT]]
  plan.finish %flight
  return %y : !x
}
