// RUN: kernel-opt %s --derive-facts=target=sm_90 | FileCheck %s

!v = !tile.view<?x?xf32>
!short = !graph.tensor<clamp(7 - 2 * s0, 2) x 64 x f32>
!empty = !graph.tensor<clamp(5 - 2 * s0, 2) x 64 x f32>

// The copy engine takes no empty tensor, and the last rank has one.
// CHECK: func @kernel(%arg0: {{[^%]*}}mappable
// CHECK-SAME: %arg1:
// CHECK-NOT: mappable
module @kernel { func.func @kernel(%short: !v, %empty: !v) { return } }

func.func @plan(%short: !short, %empty: !empty) attributes {
    coll.mesh = #coll.mesh<"tp" = 4>, coll.coordinates = 0, graph.symbols = array<i64: 0>} {
  %a = plan.window %short at [0] shape [clamp(7 - 2 * s0, 2), 64] strides [64, 1] : !short -> !v
  %b = plan.window %empty at [0] shape [clamp(5 - 2 * s0, 2), 64] strides [64, 1] : !empty -> !v
  plan.launch @kernel grid [1, 1, 1] (%a, %b) writes [] fused [] unfused [] : (!v, !v)
  return
}
