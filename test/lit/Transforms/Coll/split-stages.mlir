// RUN: kernel-opt %s --split-stages --split-input-file --verify-diagnostics | FileCheck %s

!x = !graph.tensor<8 x 8 x f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// CHECK-LABEL: @each_stage_has_what_it_needs
// CHECK-SAME: %arg2: !graph.tensor<0 x f32> {coll.placement = #coll.placement<[_, _]>, coll.stage = #coll.stage<"pp" = 1>, coll.whole = #graph<sizes[8, 8]>}
// CHECK-SAME: -> (!graph.tensor<0 x f32>
// CHECK-SAME: coll.stage = #coll.stage<"pp" = 0>} {
// CHECK-NEXT: %[[FREE:.+]] = graph.view %arg0
// CHECK-NEXT: %[[H:.+]] = graph.contract %[[FREE]], %arg1
// CHECK-NEXT: %[[SENT:.+]] = coll.send(%[[H]]) over ["pp"] to 1
// CHECK-NEXT: %[[NONE:.+]] = graph.empty
// CHECK-NEXT: coll.done %[[SENT]]
// CHECK-NEXT: return %[[NONE]], %arg2

// CHECK-LABEL: @each_stage_has_what_it_needs
// CHECK-SAME: %arg1: !graph.tensor<0 x f32>
// CHECK-SAME: coll.stage = #coll.stage<"pp" = 1>} {
// CHECK-NEXT: %[[FREE:.+]] = graph.view %arg0
// CHECK-NEXT: %[[COMING:.+]] = coll.receive() over ["pp"] from 0
// CHECK-NEXT: %[[OWN:.+]] = graph.contract %[[FREE]], %arg2
// CHECK-NEXT: %[[H:.+]] = coll.done %[[COMING]]
// CHECK-NEXT: %[[Y:.+]] = graph.contract %[[H]], %[[OWN]]
// CHECK-NEXT: return %[[Y]], %[[OWN]]
func.func @each_stage_has_what_it_needs(
    %x: !x, %v: !x {coll.stage = #first}, %w: !x {coll.stage = #second})
    -> (!x {coll.stage = #second}, !x {coll.stage = #second, graph.updates = 2})
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %free = graph.view %x[d1, d0] : (!x) -> !x
  %h = graph.contract %free, %v : (!x, !x) -> !x
  %there = coll.move %h from #first to #second : !x
  %unused = coll.move %v from #first to #second : !x
  %own = graph.contract %free, %w : (!x, !x) -> !x
  %y = graph.contract %there, %own : (!x, !x) -> !x
  return %y, %own : !x, !x
}

// -----

!one = !graph.tensor<f32>

// CHECK-LABEL: @a_chain_of_moves_reaches_all
// CHECK-NEXT: coll.receive() over ["pp"] from 1
// CHECK-LABEL: @a_chain_of_moves_reaches_all
// CHECK-NEXT: coll.send(%arg0) over ["pp"] to 0
// CHECK-NEXT: coll.send(%arg0) over ["pp"] to 2
// CHECK: return %arg0
// CHECK-LABEL: @a_chain_of_moves_reaches_all
// CHECK-NEXT: coll.receive() over ["pp"] from 1
func.func @a_chain_of_moves_reaches_all(%loss: !one {coll.stage = #coll.stage<"pp" = 1>}) -> !one
    attributes {coll.mesh = #coll.mesh<"pp" = 3>} {
  %0 = coll.move %loss from <"pp" = 1> to <"pp" = 0> : !one
  %1 = coll.move %0 from <"pp" = 1> to <"pp" = 2> : !one
  return %1 : !one
}

// -----

!x = !graph.tensor<8 x f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// CHECK-LABEL: @two_sends_are_open_at_most
// CHECK-NEXT: %[[OLDEST:.+]] = coll.send
// CHECK-NEXT: coll.send
// CHECK-NEXT: coll.done %[[OLDEST]]
// CHECK-NEXT: coll.send
func.func @two_sends_are_open_at_most(%x: !x {coll.stage = #first}) -> (!x, !x, !x)
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %0 = coll.move %x from #first to #second : !x
  %1 = coll.move %x from #first to #second : !x
  %2 = coll.move %x from #first to #second : !x
  return %0, %1, %2 : !x, !x, !x
}

// -----

!x = !graph.tensor<8 x f32>
func.func @a_move_is_missing(%x: !x {coll.stage = #coll.stage<"pp" = 0>}) -> !x
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  // expected-error @+1 {{needs an argument of stage 0 on stage 1}}
  return %x : !x
}

// -----

!x = !graph.tensor<s0 x f32>
// expected-error @+1 {{only arguments on a stage give s0 its value, but all stages need it}}
func.func @a_symbol_is_unknown(%x: !x {coll.stage = #coll.stage<"pp" = 0>})
    attributes {coll.mesh = #coll.mesh<"pp" = 2>, graph.symbols = array<i64: 8>} {
  return
}
