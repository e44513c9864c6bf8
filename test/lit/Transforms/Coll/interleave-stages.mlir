// RUN: kernel-opt %s --interleave-stages --split-input-file | FileCheck %s

!x = !graph.tensor<32 x 32 x f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// CHECK-LABEL: @weights_and_results_wait
// CHECK-NEXT: "early"
// CHECK-NEXT: coll.move
// CHECK-NEXT: graph.view
// CHECK-NEXT: "late"
// CHECK-NEXT: "next"
// CHECK-NEXT: coll.move
// CHECK-NEXT: return
func.func @weights_and_results_wait(
    %x: !x, %v: !x {coll.stage = #first}, %w: !x {coll.stage = #second})
    -> (!x, !x {coll.stage = #first}) attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %turned = graph.view %w[d1, d0] : (!x) -> !x
  %x0 = coll.micro_batch %x number 0 : !x
  %h = graph.contract %x0, %v {id = "early"} : (!x, !x) -> !x
  %there = coll.move %h from #first to #second : !x
  %y = graph.contract %there, %turned {id = "late"} : (!x, !x) -> !x
  %result = coll.move %y from #second to #first : !x
  %x1 = coll.micro_batch %x number 1 : !x
  %z = graph.contract %x1, %v {id = "next"} : (!x, !x) -> !x
  return %result, %z : !x, !x
}

// -----

!x = !graph.tensor<32 x 32 x f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// CHECK-LABEL: @falling_numbers_start_another_batch
// CHECK: "first batch"
// CHECK: "second batch"
func.func @falling_numbers_start_another_batch(
    %x: !x, %v: !x {coll.stage = #first}, %w: !x {coll.stage = #second})
    -> (!x, !x) attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %x1 = coll.micro_batch %x number 1 : !x
  %h = graph.contract %x1, %v : (!x, !x) -> !x
  %there = coll.move %h from #first to #second : !x
  %y = graph.contract %there, %w {id = "first batch"} : (!x, !x) -> !x
  %x0 = coll.micro_batch %x number 0 : !x
  %z = graph.contract %x0, %v {id = "second batch"} : (!x, !x) -> !x
  return %y, %z : !x, !x
}

// -----

!x = !graph.tensor<32 x 32 x f32>
#first = #coll.stage<"pp" = 0>
#second = #coll.stage<"pp" = 1>

// CHECK-LABEL: @recomputing_waits_for_another_stage_but_reads_nothing_there
// CHECK: "gradient"
// CHECK: "next"
// CHECK-NEXT: graph.after %arg1()
func.func @recomputing_waits_for_another_stage_but_reads_nothing_there(
    %x: !x, %v: !x {coll.stage = #first}, %w: !x {coll.stage = #second})
    -> (!x, !x) attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %x0 = coll.micro_batch %x number 0 : !x
  %h = graph.contract %x0, %v : (!x, !x) -> !x
  %there = coll.move %h from #first to #second : !x
  %g = graph.contract %there, %w {id = "gradient"} : (!x, !x) -> !x
  %again = graph.after %v (%g) : (!x, !x) -> !x
  %x1 = coll.micro_batch %x number 1 : !x
  %z = graph.contract %x1, %v {id = "next"} : (!x, !x) -> !x
  return %again, %z : !x, !x
}

// -----

!x = !graph.tensor<32 x f32>

// CHECK-LABEL: @marks_go_without_a_mesh_too
// CHECK-NEXT: return %arg0
func.func @marks_go_without_a_mesh_too(%x: !x) -> !x {
  %x0 = coll.micro_batch %x number 0 : !x
  return %x0 : !x
}
