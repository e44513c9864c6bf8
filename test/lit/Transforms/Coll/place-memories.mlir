// RUN: kernel-opt %s --split-input-file --place-memories --verify-diagnostics | FileCheck %s

!wide = !graph.tensor<64 x f32>
!half = !graph.tensor<64 x bf16>
!one = !graph.tensor<f32>

// CHECK-LABEL: func @only_16_bits_cross_for_a_step
// CHECK: coll.transfer(%arg2) over [] from "device" to "host"
// CHECK: coll.transfer(%arg3) over [] from "device" to "host"
// CHECK: graph.view {{.*}} {coll.memory = "host"}
// CHECK: graph.map "scale"{{.*}} {coll.memory = "host"}
// CHECK: graph.map "subtract"(%arg1, {{.*}} {coll.memory = "host"}
// CHECK: %[[NEW:.*]] = graph.map "round"{{.*}} {coll.memory = "host"}
// CHECK: coll.transfer(%[[NEW]]) over [] from "host" to "device" because "w is updated"
// CHECK-NOT: coll.transfer
func.func @only_16_bits_cross_for_a_step(%w: !half {graph.name = "w"},
    %master: !wide {coll.memory = "host"}, %g: !half, %clip: !one)
    -> (!half {graph.updates = 0}, !wide {graph.updates = 1}) {
  %factor = graph.view %clip[] : (!one) -> !wide
  %scaled = graph.map "scale" (%g, %factor) : (!half, !wide) -> !wide {
  ^bb0(%a: bf16, %b: f32):
    %c = arith.extf %a : bf16 to f32
    %d = arith.mulf %c, %b : f32
    graph.yield %d : f32
  }
  %new = graph.map "subtract" (%master, %scaled) : (!wide, !wide) -> !wide {
  ^bb0(%a: f32, %b: f32):
    %c = arith.subf %a, %b : f32
    graph.yield %c : f32
  }
  %rounded = graph.map "round" (%new) : (!wide) -> !half {
  ^bb0(%a: f32):
    %b = arith.truncf %a : f32 to bf16
    graph.yield %b : bf16
  }
  return %rounded, %new : !half, !wide
}

// -----

!m = !graph.tensor<8 x 8 x f32>

// CHECK-LABEL: func @a_parameter_leaves_with_its_gradient
// CHECK: %[[G:.*]] = graph.contract
// CHECK-NEXT: coll.transfer(%[[G]], %arg0) over [] from "device" to "host"
func.func @a_parameter_leaves_with_its_gradient(%w: !m, %moment: !m {coll.memory = "host"}, %x: !m)
    -> (!m {graph.updates = 0}, !m {graph.updates = 1}) {
  %g = graph.contract %x, %x : (!m, !m) -> !m
  %sum = graph.map "add" (%moment, %g) : (!m, !m) -> !m {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    graph.yield %c : f32
  }
  %new = graph.map "subtract" (%w, %sum) : (!m, !m) -> !m {
  ^bb0(%a: f32, %b: f32):
    %c = arith.subf %a, %b : f32
    graph.yield %c : f32
  }
  return %new, %sum : !m, !m
}

// -----

!m = !graph.tensor<8 x 8 x f32>

// CHECK-LABEL: func @a_step_on_disk_is_left_to_stream
// CHECK-NEXT: %[[SUM:.*]] = graph.map "add"(%arg0, %arg1) {coll.memory = "state"}
// CHECK: %[[BACK:.*]] = coll.keep %[[SUM]] in "device"
// CHECK-NEXT: return %[[SUM]], %[[BACK]]
func.func @a_step_on_disk_is_left_to_stream(%moment: !m {coll.memory = "state"}, %g: !m)
    -> (!m {graph.updates = 0}, !m) {
  %sum = graph.map "add" (%moment, %g) : (!m, !m) -> !m {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    graph.yield %c : f32
  }
  return %sum, %sum : !m, !m
}

// -----

!m = !graph.tensor<8 x 8 x f32>

// CHECK-LABEL: func @only_a_distant_reader_fetches_what_is_kept
// CHECK: %[[H:.*]] = graph.contract
// CHECK-NEXT: coll.transfer(%[[H]]) over [] from "device" to "host"
// CHECK-NEXT: %[[KEPT:.*]] = coll.done
// CHECK-NEXT: graph.view %[[H]]
// CHECK-COUNT-4: graph.contract
// CHECK-NEXT: coll.transfer(%[[KEPT]]) over [] from "host" to "device"
// CHECK-NEXT: %[[BACK:.*]] = coll.done
// CHECK-NEXT: %[[AGAIN:.*]] = graph.view %[[BACK]]
// CHECK-NEXT: graph.contract %[[AGAIN]],
// CHECK-NEXT: graph.contract %[[BACK]],
func.func @only_a_distant_reader_fetches_what_is_kept(%x: !m) -> !m {
  %h = graph.contract %x, %x : (!m, !m) -> !m
  %kept = coll.keep %h in "host" : !m
  %turned = graph.view %kept[d1, d0] : (!m) -> !m
  %a = graph.contract %turned, %x : (!m, !m) -> !m
  %b = graph.contract %a, %x : (!m, !m) -> !m
  %c = graph.contract %b, %x : (!m, !m) -> !m
  %d = graph.contract %c, %x : (!m, !m) -> !m
  %e = graph.contract %turned, %d : (!m, !m) -> !m
  %f = graph.contract %h, %e : (!m, !m) -> !m
  return %f : !m
}

// -----

!stack = !graph.tensor<4 x 8 x 8 x f32>
!m = !graph.tensor<8 x 8 x f32>

// CHECK-LABEL: func @a_run_is_fetched_alone
// CHECK-NEXT: %[[LAYER:.*]] = graph.view %arg0[2, d0, d1] {coll.memory = "weights"}
// CHECK-NEXT: coll.transfer(%[[LAYER]]) over [] from "weights" to "device"
func.func @a_run_is_fetched_alone(%all: !stack {coll.memory = "weights"}, %x: !m) -> !m {
  %w = graph.view %all[2, d0, d1] : (!stack) -> !m
  %y = graph.contract %x, %w : (!m, !m) -> !m
  return %y : !m
}

// -----

!m = !graph.tensor<8 x 8 x f32>

// expected-error @+1 {{a tensor in the directory "state" must be row-major}}
func.func @strides(%x: !m {coll.memory = "state", graph.strides = #graph<sizes[1, 8]>}) -> !m {
  return %x : !m
}
