// RUN: kernel-opt %s --simplify-collectives | FileCheck %s --implicit-check-not="= coll.{{[a-ce-z]}}"

#mesh = #coll.mesh<"dp" = 2, "tp" = 4, "pp" = 1>
!x = !graph.tensor<8 x f32>
!one = !graph.tensor<1 x 8 x f32>
!rows = !graph.tensor<4 x 8 x f32>
!none = !graph.tensor<0 x f32>

// CHECK-LABEL: @one_rank
// CHECK-NEXT: %[[STACKED:.+]] = graph.reshape %arg0
// CHECK-NEXT: %[[ZEROS:.+]] = graph.map "constant"
// CHECK: return %arg0, %[[STACKED]], %[[ZEROS]]
func.func @one_rank(%x: !x) -> (!x, !one, !x) attributes {coll.mesh = #mesh} {
  %a.p = coll.all_reduce (%x) over ["pp"] : (!x) -> !coll.pending<!x>
  %a = coll.done %a.p : <!x>
  %b.p = coll.all_gather (%x) over ["pp"] : (!x) -> !coll.pending<!one>
  %b = coll.done %b.p : <!one>
  %c.p = coll.permute (%x) over ["pp"] to [-1] : (!x) -> !coll.pending<!x>
  %c = coll.done %c.p : <!x>
  return %a, %b, %c : !x, !one, !x
}

// CHECK-LABEL: @nothing_or_zeros
func.func @nothing_or_zeros(%none: !none) -> (!none, !rows) attributes {coll.mesh = #mesh} {
  %zeros = graph.map "zeros" () : () -> !x {
    %zero = arith.constant 0.0 : f32
    graph.yield %zero : f32
  }
  %a.p = coll.all_reduce (%none) over ["tp"] : (!none) -> !coll.pending<!none>
  %a = coll.done %a.p : <!none>
  %b.p = coll.all_gather (%zeros) over ["tp"] : (!x) -> !coll.pending<!rows>
  %b = coll.done %b.p : <!rows>
  return %a, %b : !none, !rows
}

// CHECK-LABEL: @repeated_and_dead
// CHECK-NEXT: = coll.all_reduce(%arg0) over ["tp"]
// CHECK-NEXT: %[[TP:.+]] = coll.done
// CHECK-NEXT: = coll.all_reduce(%arg0) over ["dp"]
// CHECK-NEXT: %[[DP:.+]] = coll.done
// CHECK-NEXT: return %[[TP]], %[[TP]], %[[DP]]
func.func @repeated_and_dead(%x: !x, %y: !x) -> (!x, !x, !x) attributes {coll.mesh = #mesh} {
  %both = coll.all_reduce (%x, %y) over ["tp"] : (!x, !x) -> !coll.pending<!x, !x>
  %a:2 = coll.done %both : <!x, !x>
  %b.p = coll.all_reduce (%x) over ["tp"] because "again" : (!x) -> !coll.pending<!x>
  %b = coll.done %b.p : <!x>
  %c.p = coll.all_reduce (%x) over ["dp"] : (!x) -> !coll.pending<!x>
  %c = coll.done %c.p : <!x>
  return %a#0, %b, %c : !x, !x, !x
}

// CHECK-LABEL: @two_in_a_row
// CHECK-NEXT: = coll.all_reduce(%arg0) over ["tp"] because "first"
// CHECK: = coll.all_reduce(%arg1) over ["tp", "dp"]
func.func @two_in_a_row(%rows: !rows, %x: !x) -> (!rows, !x) attributes {coll.mesh = #mesh} {
  %a.p = coll.reduce_scatter (%rows) over ["tp"] because "first" : (!rows) -> !coll.pending<!x>
  %a = coll.done %a.p : <!x>
  %b.p = coll.all_gather (%a) over ["tp"] : (!x) -> !coll.pending<!rows>
  %b = coll.done %b.p : <!rows>
  %c.p = coll.all_reduce (%x) over ["tp"] : (!x) -> !coll.pending<!x>
  %c = coll.done %c.p : <!x>
  %d.p = coll.all_reduce (%c) over ["dp"] : (!x) -> !coll.pending<!x>
  %d = coll.done %d.p : <!x>
  return %b, %d : !rows, !x
}

// CHECK-LABEL: @one_axis_twice_multiplies
// CHECK-COUNT-2: = coll.all_reduce
func.func @one_axis_twice_multiplies(%x: !x) -> !x attributes {coll.mesh = #mesh} {
  %a.p = coll.all_reduce (%x) over ["tp"] : (!x) -> !coll.pending<!x>
  %a = coll.done %a.p : <!x>
  %b.p = coll.all_reduce (%a) over ["tp"] : (!x) -> !coll.pending<!x>
  %b = coll.done %b.p : <!x>
  return %b : !x
}

// CHECK-LABEL: @sum_of_sums
// CHECK-NEXT: %[[SUM:.+]] = graph.map "add"(%arg0, %arg1)
// CHECK: = coll.all_reduce(%[[SUM]]) over ["tp"]
func.func @sum_of_sums(%x: !x, %y: !x) -> !x attributes {coll.mesh = #mesh} {
  %a.p = coll.all_reduce (%x) over ["tp"] : (!x) -> !coll.pending<!x>
  %a = coll.done %a.p : <!x>
  %b.p = coll.all_reduce (%y) over ["tp"] : (!x) -> !coll.pending<!x>
  %b = coll.done %b.p : <!x>
  %c = graph.map "add" (%a, %b) : (!x, !x) -> !x {
  ^bb0(%lhs: f32, %rhs: f32):
    %sum = arith.addf %lhs, %rhs : f32
    graph.yield %sum : f32
  }
  return %c : !x
}

!own = !graph.tensor<clamp(7 - 2 * s1, 2) x f32>
!odd = !graph.tensor<7 x f32>
!two = !graph.tensor<2 x f32>

// CHECK-LABEL: @own_shard
// CHECK: graph.pad %arg0
// CHECK: = coll.reduce_scatter{{.*}} over ["tp"] because "why"
// CHECK: = coll.all_reduce{{.*}} over ["dp"] because "why"
func.func @own_shard(%x: !odd) -> !own
    attributes {coll.mesh = #mesh, coll.coordinates = 0, graph.symbols = array<i64: 0, 0, 0>} {
  %a.p = coll.all_reduce (%x) over ["dp", "tp"] because "why" : (!odd) -> !coll.pending<!odd>
  %a = coll.done %a.p : <!odd>
  %b = graph.view %a[d0 + 2 * s1] : (!odd) -> !own
  return %b : !own
}

// CHECK-LABEL: @another_ranks_shard
// CHECK: = coll.all_reduce
func.func @another_ranks_shard(%x: !x) -> !two
    attributes {coll.mesh = #mesh, coll.coordinates = 0, graph.symbols = array<i64: 0, 0, 0>} {
  %a.p = coll.all_reduce (%x) over ["tp"] : (!x) -> !coll.pending<!x>
  %a = coll.done %a.p : <!x>
  %b = graph.view %a[d0 + 6 - 2 * s1] : (!x) -> !two
  return %b : !two
}

// CHECK-LABEL: @another_stage_waits_for_it
// CHECK: = coll.all_reduce
func.func @another_stage_waits_for_it(%x: !x)
    attributes {coll.mesh = #mesh, coll.stage = #coll.stage<"dp" = 0>} {
  %a.p = coll.all_reduce (%x) over ["dp"] : (!x) -> !coll.pending<!x>
  %a = coll.done %a.p : <!x>
  return
}
