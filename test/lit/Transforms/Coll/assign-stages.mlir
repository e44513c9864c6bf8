// RUN: kernel-opt %s --assign-stages --split-input-file | FileCheck %s

!x = !graph.tensor<32 x 32 x f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// CHECK-LABEL: @an_activation_moves_to_the_weights_once
// CHECK-SAME: -> (!graph.tensor<32 x 32 x f32> {coll.stage = #coll.stage<"pp" = 1>})
// CHECK-NEXT: %[[H:.+]] = graph.contract %arg0, %arg1
// CHECK-NEXT: %[[THERE:.+]] = coll.move %[[H]] from <"pp" = 0> to <"pp" = 1>
// CHECK-NEXT: %[[Y:.+]] = graph.contract %[[THERE]], %arg2
// CHECK-NEXT: graph.contract %[[Y]], %[[THERE]]
// CHECK-NEXT: return
func.func @an_activation_moves_to_the_weights_once(
    %x: !x, %v: !x {coll.stage = #first}, %w: !x {coll.stage = #second}) -> !x
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %h = graph.contract %x, %v : (!x, !x) -> !x
  %y = graph.contract %h, %w : (!x, !x) -> !x
  %z = graph.contract %y, %h : (!x, !x) -> !x
  return %z : !x
}

// -----

!x = !graph.tensor<32 x 32 x f32>
!row = !graph.tensor<32 x f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// CHECK-LABEL: @a_norm_follows_the_residual
// CHECK-NEXT: %[[H:.+]] = graph.contract
// CHECK-NEXT: %[[THERE:.+]] = coll.move %[[H]]
// CHECK-NEXT: graph.reduce max %[[THERE]]
// CHECK-NOT: coll.move
// CHECK: graph.contract %{{.+}}, %[[THERE]]
func.func @a_norm_follows_the_residual(
    %x: !x, %v: !x {coll.stage = #first}, %w: !x {coll.stage = #second}) -> !x
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %h = graph.contract %x, %v : (!x, !x) -> !x
  %top = graph.reduce max %h along [1] : (!x) -> !row
  %tops = graph.view %top[d0] : (!row) -> !x
  %normed = graph.map "divide" (%h, %tops) : (!x, !x) -> !x {
  ^bb0(%a: f32, %b: f32):
    %c = arith.divf %a, %b : f32
    graph.yield %c : f32
  }
  %y = graph.contract %normed, %w : (!x, !x) -> !x
  %z = graph.contract %y, %h : (!x, !x) -> !x
  return %z : !x
}

// -----

!x = !graph.tensor<32 x 32 x f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// Both middle products are of two activations, on two stages.
// CHECK-LABEL: @activations_meet_near_the_next_weight
// CHECK: %[[A:.+]] = graph.contract %arg0, %arg1
// CHECK-NEXT: %[[A1:.+]] = coll.move %[[A]] from <"pp" = 0>
// CHECK-NEXT: %[[B:.+]] = graph.contract %arg0, %arg2
// CHECK-NEXT: %[[SKIP:.+]] = graph.contract %[[A1]], %[[B]]
// CHECK-NEXT: %[[G:.+]] = graph.contract %[[SKIP]], %arg2
// CHECK-NEXT: %[[G0:.+]] = coll.move %[[G]] from <"pp" = 1>
// CHECK-NEXT: %[[SAVED:.+]] = graph.contract %arg1, %arg0
// CHECK-NEXT: graph.contract %[[SAVED]], %[[G0]]
// CHECK-NEXT: coll.like
func.func @activations_meet_near_the_next_weight(
    %x: !x, %v: !x {coll.stage = #first}, %w: !x {coll.stage = #second}) -> !x
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %a = graph.contract %x, %v : (!x, !x) -> !x
  %b = graph.contract %x, %w : (!x, !x) -> !x
  %skip = graph.contract %a, %b : (!x, !x) -> !x
  %g = graph.contract %skip, %w : (!x, !x) -> !x
  %saved = graph.contract %v, %x : (!x, !x) -> !x
  %dv = graph.contract %saved, %g : (!x, !x) -> !x
  %placed = coll.like %dv as %v : !x, !x
  return %placed : !x
}

// -----

!x = !graph.tensor<32 x 32 x f32>
!one = !graph.tensor<f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// CHECK-LABEL: @a_scalar_moves_before_it_is_broadcast
// CHECK: %[[NORM:.+]] = graph.reduce add %arg2
// CHECK-NEXT: %[[THERE:.+]] = coll.move %[[NORM]] from <"pp" = 1> to <"pp" = 0> : !graph.tensor<f32>
// CHECK-NEXT: graph.view %[[THERE]]
func.func @a_scalar_moves_before_it_is_broadcast(
    %x: !x, %v: !x {coll.stage = #first}, %w: !x {coll.stage = #second}) -> !x
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %h = graph.contract %x, %v : (!x, !x) -> !x
  %norm = graph.reduce add %w along [0, 1] : (!x) -> !one
  %norms = graph.view %norm[] : (!one) -> !x
  %y = graph.contract %h, %norms : (!x, !x) -> !x
  return %y : !x
}

// -----

!x = !graph.tensor<32 x 32 x f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// CHECK-LABEL: @a_marked_weight_moves_and_its_gradient_returns
// CHECK-NEXT: %[[COPY:.+]] = coll.move %arg1 from <"pp" = 0> to <"pp" = 1>
// CHECK-NEXT: coll.stage %[[COPY]]
// CHECK-NEXT: %[[G:.+]] = graph.contract
// CHECK-NEXT: %[[BACK:.+]] = coll.move %[[G]] from <"pp" = 1> to <"pp" = 0>
// CHECK-NEXT: coll.like %[[BACK]] as %arg1
func.func @a_marked_weight_moves_and_its_gradient_returns(
    %x: !x, %w: !x {coll.stage = #first}) -> !x
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %tied = coll.stage %w at #second : !x
  %g = graph.contract %x, %tied : (!x, !x) -> !x
  %placed = coll.like %g as %w : !x, !x
  return %placed : !x
}

// -----

!x = !graph.tensor<32 x 32 x f32>
!one = !graph.tensor<f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// CHECK-LABEL: @results_go_where_they_are_read
// CHECK-SAME: -> (!graph.tensor<f32>, !graph.tensor<32 x 32 x f32> {graph.updates = 0 : i64},
// CHECK-SAME: {coll.stage = #coll.stage<"pp" = 0>, graph.updates = 1 : i64}, !graph.tensor<32 x 32 x f32>)
// CHECK-NEXT: %[[Y:.+]] = graph.contract
// CHECK-NEXT: %[[V:.+]] = coll.move %[[Y]] from <"pp" = 1> to <"pp" = 0>
// CHECK-NEXT: %[[LOSS:.+]] = graph.reduce
// CHECK-NEXT: %[[FREE:.+]] = graph.contract %arg0, %arg0
// CHECK-NEXT: %[[LOSS0:.+]] = coll.move %[[LOSS]] from <"pp" = 1> to <"pp" = 0>
// CHECK-NEXT: %[[LOSS2:.+]] = coll.move %[[LOSS0]] from <"pp" = 1> to <"pp" = 2>
// CHECK-NEXT: %[[X0:.+]] = coll.move %[[Y]] from <"pp" = 1> to <"pp" = 0>
// CHECK-NEXT: %[[X2:.+]] = coll.move %[[X0]] from <"pp" = 1> to <"pp" = 2>
// CHECK-NEXT: return %[[LOSS2]], %[[X2]], %[[V]], %[[FREE]]
func.func @results_go_where_they_are_read(
    %x: !x, %v: !x {coll.stage = #first}, %w: !x {coll.stage = #second})
    -> (!one, !x {graph.updates = 0}, !x {graph.updates = 1}, !x)
    attributes {coll.mesh = #coll.mesh<"pp" = 3>} {
  %y = graph.contract %x, %w : (!x, !x) -> !x
  %loss = graph.reduce add %y along [0, 1] : (!x) -> !one
  %free = graph.contract %x, %x : (!x, !x) -> !x
  return %loss, %y, %y, %free : !one, !x, !x, !x
}
