// RUN: kernel-opt %s --split-input-file --fuse | FileCheck %s

!m = !graph.tensor<64 x 64 x f32>

// CHECK-LABEL: func @a_product_is_summed_where_it_is_delivered
// CHECK: %[[Y:.*]] = plan.alloc
// CHECK-NOT: plan.alloc
// CHECK: plan.launch {{.*}} fused ["contract"]
// CHECK-NEXT: %[[FROM:.*]] = plan.window %[[Y]] at [0] shape [4096] strides [1]
// CHECK-NEXT: %[[TO:.*]] = plan.window %[[Y]] at [0]
// CHECK-NEXT: %[[FLIGHT:.*]] = plan.start all_reduce over ["tp"] (%[[FROM]]) into (%[[TO]]) because "partial"
// CHECK-NEXT: plan.finish %[[FLIGHT]]
// CHECK-NEXT: return %[[Y]]
func.func @a_product_is_summed_where_it_is_delivered(%x: !m, %w: !m) -> !m
    attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %part = graph.contract %x, %w : (!m, !m) -> !m
  %p = coll.all_reduce (%part) over ["tp"] because "partial" : (!m) -> !coll.pending<!m>
  %y = coll.done %p : <!m>
  return %y : !m
}

// -----

!m = !graph.tensor<64 x 64 x f32>

// CHECK-LABEL: func @a_source_that_is_read_again_stays
// CHECK: %[[PART:.*]] = plan.alloc
// CHECK: plan.launch
// CHECK-NEXT: plan.window %[[PART]]
// CHECK-NEXT: %[[SUM:.*]] = plan.alloc
// CHECK-NEXT: plan.window %[[SUM]]
// CHECK-NEXT: plan.start all_reduce
func.func @a_source_that_is_read_again_stays(%x: !m, %w: !m) -> (!m, !m)
    attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %part = graph.contract %x, %w : (!m, !m) -> !m
  %p = coll.all_reduce (%part) over ["tp"] : (!m) -> !coll.pending<!m>
  %z = graph.contract %part, %w : (!m, !m) -> !m
  %y = coll.done %p : <!m>
  return %y, %z : !m, !m
}

// -----

!m = !graph.tensor<64 x 64 x f32>

// CHECK-LABEL: func @an_updated_argument_is_summed_in_place
// CHECK-NEXT: plan.window %arg0
// CHECK-NEXT: plan.window %arg0
// CHECK-NEXT: plan.start all_reduce
// CHECK-NEXT: plan.finish
// CHECK-NEXT: return %arg0
func.func @an_updated_argument_is_summed_in_place(%x: !m) -> (!m {graph.updates = 0})
    attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %p = coll.all_reduce (%x) over ["tp"] : (!m) -> !coll.pending<!m>
  %y = coll.done %p : <!m>
  return %y : !m
}

// -----

!m = !graph.tensor<64 x 64 x f32>
!rows = !graph.tensor<16 x 64 x f32>
!columns = !graph.tensor<64 x 16 x f32>
!all_rows = !graph.tensor<2 x 16 x 64 x f32>
!all_columns = !graph.tensor<2 x 64 x 16 x f32>

// CHECK-LABEL: func @only_what_is_not_contiguous_is_copied
// CHECK: %[[COPY:.*]] = plan.alloc : !graph.tensor<64 x 16 x f32>
// CHECK: plan.launch {{.*}}all_gather needs it in row-major order
// CHECK-NEXT: plan.window %arg0 at [512] shape [1024]
// CHECK-NEXT: plan.window %[[COPY]] at [0] shape [1024]
// CHECK-NOT: plan.launch
func.func @only_what_is_not_contiguous_is_copied(%x: !m) -> (!all_rows, !all_columns)
    attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %rows = graph.view %x[d0 + 8, d1] : (!m) -> !rows
  %columns = graph.view %x[d0, d1 + 8] : (!m) -> !columns
  %p = coll.all_gather (%rows, %columns) over ["tp"]
      : (!rows, !columns) -> !coll.pending<!all_rows, !all_columns>
  %a, %b = coll.done %p : <!all_rows, !all_columns>
  return %a, %b : !all_rows, !all_columns
}

// -----

!m = !graph.tensor<64 x 64 x f32>

// CHECK-LABEL: func @an_epilogue_does_not_pull_a_product_out_of_a_flight
// CHECK: plan.start
// CHECK: plan.launch {{.*}} fused ["contract"]
// CHECK-NEXT: plan.finish
// CHECK: plan.launch {{.*}} fused ["add"]
func.func @an_epilogue_does_not_pull_a_product_out_of_a_flight(%x: !m, %w: !m) -> !m
    attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %p = coll.permute (%x) over ["tp"] to [1, 0] : (!m) -> !coll.pending<!m>
  %z = graph.contract %x, %w : (!m, !m) -> !m
  %y = coll.done %p : <!m>
  %sum = graph.map "add" (%y, %z) : (!m, !m) -> !m {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    graph.yield %c : f32
  }
  return %sum : !m
}

// -----

!m = !graph.tensor<64 x 64 x f32>
!v = !graph.tensor<64 x f32>

// CHECK-LABEL: func @a_sibling_stays_in_its_flight
// CHECK: plan.launch {{.*}} fused ["reduce add"]
// CHECK: plan.start
// CHECK: plan.launch {{.*}} fused ["reduce max"]
// CHECK-NEXT: plan.finish
func.func @a_sibling_stays_in_its_flight(%x: !m) -> (!v, !v)
    attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %part = graph.reduce add %x along [1] : (!m) -> !v
  %p = coll.all_reduce (%part) over ["tp"] : (!v) -> !coll.pending<!v>
  %most = graph.reduce max %x along [1] : (!m) -> !v
  %sum = coll.done %p : <!v>
  return %sum, %most : !v, !v
}

// -----

!m = !graph.tensor<64 x 64 x f32>

// CHECK-LABEL: func @an_update_waits_until_the_old_contents_have_left
// CHECK: plan.start send over ["pp"] ({{.*}}) into () with [1]
// CHECK-NOT: plan.window %arg0
// CHECK: plan.finish
// CHECK: plan.window %arg0
// CHECK: plan.launch {{.*}} fused ["copy"]
func.func @an_update_waits_until_the_old_contents_have_left(%x: !m, %w: !m)
    -> (!m {graph.updates = 0}) attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %p = coll.send (%x) over ["pp"] to 1 : (!m) -> !coll.pending<>
  %y = graph.contract %w, %w : (!m, !m) -> !m
  coll.done %p : <>
  return %y : !m
}

// -----

!m = !graph.tensor<64 x 64 x f32>

// CHECK-LABEL: func @other_ranks_may_need_what_this_one_does_not
// CHECK: plan.launch
// CHECK: plan.start all_reduce
// CHECK: plan.finish
func.func @other_ranks_may_need_what_this_one_does_not(%x: !m)
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %part = graph.contract %x, %x : (!m, !m) -> !m
  %p = coll.all_reduce (%part) over ["pp"] : (!m) -> !coll.pending<!m>
  %unused = coll.done %p : <!m>
  return
}
