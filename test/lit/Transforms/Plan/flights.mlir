// RUN: kernel-opt %s --split-input-file --assign-streams --borrow-buffers --lay-out-arena | FileCheck %s

!x = !graph.tensor<64 x f32>
!v = !tile.view<?xf32>

module @fill { func.func @fill(%to: !v) { return } }

// A source stays in use until the finish, and each memory has an arena of its own.
// CHECK-LABEL: func @lifetimes
// CHECK-NEXT: %[[FIRST:.*]] = plan.slot :
// CHECK-NEXT: plan.slot above %[[FIRST]] :
// CHECK-NEXT: plan.slot in "host" :
func.func @lifetimes() {
  %sent = plan.alloc : !x
  %other = plan.alloc : !x
  %kept = plan.alloc in "host" : !x
  %ws = plan.window %sent at [0] shape [64] strides [1] : !x -> !v
  %wo = plan.window %other at [0] shape [64] strides [1] : !x -> !v
  %wk = plan.window %kept at [0] shape [64] strides [1] : !x -> !v
  plan.launch @fill grid [1, 1, 1] (%ws) writes [0] fused [] unfused [] : (!v)
  %flight = plan.start transfer over [] (%ws) into (%wk) : (!v) -> !v
  plan.launch @fill grid [1, 1, 1] (%wo) writes [0] fused [] unfused [] : (!v)
  plan.finish %flight
  return
}

// -----

!x = !graph.tensor<64 x f32>
!v = !tile.view<?xf32>

module @fill { func.func @fill(%to: !v) { return } }

// CHECK-LABEL: func @a_start_waits_for_the_second_stream
// CHECK: plan.launch @fill on 1
// CHECK-NEXT: plan.launch @fill grid
// CHECK-NEXT: %[[JOIN:.*]] = plan.record on 1
// CHECK-NEXT: plan.wait %[[JOIN]] on 0
// CHECK-NEXT: plan.start send
func.func @a_start_waits_for_the_second_stream(%a: !x, %b: !x)
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %wa = plan.window %a at [0] shape [64] strides [1] : !x -> !v
  %wb = plan.window %b at [0] shape [64] strides [1] : !x -> !v
  plan.launch @fill grid [1, 1, 1] (%wa) writes [0] fused [] unfused [] : (!v)
  plan.launch @fill grid [1, 1, 1] (%wb) writes [0] fused [] unfused [] : (!v)
  %flight = plan.start send over ["pp"] (%wa) into () with [1] : (!v) -> ()
  plan.finish %flight
  return
}

// -----

!x = !graph.tensor<64 x f32>
!v = !tile.view<?xf32>

module @fill { func.func @fill(%to: !v) { return } }

// CHECK-LABEL: func @nothing_is_borrowed_from_another_memory
// CHECK-NOT: plan.borrow
func.func @nothing_is_borrowed_from_another_memory(%a: !x {graph.donated, coll.memory = "host"}) {
  %t = plan.alloc : !x
  %w = plan.window %t at [0] shape [64] strides [1] : !x -> !v
  plan.launch @fill grid [1, 1, 1] (%w) writes [0] fused [] unfused [] : (!v)
  return
}
