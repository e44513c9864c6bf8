// RUN: kernel-opt %s --fuse=chunk=4096 | FileCheck %s

!t = !graph.tensor<10000 x f32>

// The second chunk arrives while the first is computed, and the first leaves beside the second.
// CHECK-LABEL: func @state_is_updated_where_it_lies
// CHECK-NOT: plan.alloc in "state"
// CHECK: plan.window %arg0 at [0] shape [4096]
// CHECK: plan.window %arg1 at [0] shape [4096]
// CHECK-COUNT-2: plan.finish
// CHECK: plan.window %arg0 at [4096] shape [4096]
// CHECK: plan.window %arg1 at [4096] shape [4096]
// CHECK: plan.launch {{.*}} fused ["add"] {{.*}} {host}
// CHECK: plan.window %arg0 at [0] shape [4096]
// CHECK-NEXT: %[[LEAVING:.*]] = plan.start transfer
// CHECK: plan.window %arg0 at [8192] shape [1808]
// CHECK: plan.launch
// CHECK-NEXT: plan.finish %[[LEAVING]]
// CHECK: plan.launch
// CHECK-NOT: plan.launch
// CHECK: return %arg0
func.func @state_is_updated_where_it_lies(%moment: !t {coll.memory = "state"}, %g: !t)
    -> (!t {graph.updates = 0}) {
  %sum = graph.map "add" (%moment, %g) {coll.memory = "state"} : (!t, !t) -> !t {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    graph.yield %c : f32
  }
  return %sum : !t
}
