// RUN: kernel-opt %s --hoist-collectives | FileCheck %s

#mesh = #coll.mesh<"dp" = 2>
!w = !graph.tensor<8 x 8 x f32>
!rows = !graph.tensor<2 x 4 x 8 x f32>
!shard = !graph.tensor<4 x 8 x f32>

// CHECK-LABEL: @gradients_leave_at_once
// CHECK-NEXT: graph.contract
// CHECK-NEXT: graph.reshape
// CHECK-NEXT: coll.reduce_scatter
// CHECK-NEXT: graph.contract
// CHECK-NEXT: coll.all_reduce
// CHECK-NEXT: graph.contract
// CHECK-COUNT-2: coll.done
func.func @gradients_leave_at_once(%x: !w) -> (!w, !w, !shard) attributes {coll.mesh = #mesh} {
  %0 = graph.contract %x, %x : (!w, !w) -> !w
  %1 = graph.contract %0, %x : (!w, !w) -> !w
  %2 = graph.contract %1, %x : (!w, !w) -> !w
  %a.p = coll.all_reduce (%1) over ["dp"] : (!w) -> !coll.pending<!w>
  %a = coll.done %a.p : <!w>
  %rows = graph.reshape %0 : (!w) -> !rows
  %b.p = coll.reduce_scatter (%rows) over ["dp"] : (!rows) -> !coll.pending<!shard>
  %b = coll.done %b.p : <!shard>
  return %2, %a, %b : !w, !w, !shard
}

// CHECK-LABEL: @gathers_go_to_their_readers
// CHECK-NEXT: graph.contract
// CHECK-NEXT: coll.all_gather
// CHECK-NEXT: coll.done
// CHECK-NEXT: graph.reshape
// CHECK-NEXT: graph.contract
func.func @gathers_go_to_their_readers(%x: !w, %shard: !shard) -> !w
    attributes {coll.mesh = #mesh} {
  %rows.p = coll.all_gather (%shard) over ["dp"] : (!shard) -> !coll.pending<!rows>
  %rows = coll.done %rows.p : <!rows>
  %w = graph.reshape %rows : (!rows) -> !w
  %0 = graph.contract %x, %x : (!w, !w) -> !w
  %1 = graph.contract %0, %w : (!w, !w) -> !w
  return %1 : !w
}

// CHECK-LABEL: @a_send_stays
// CHECK-COUNT-2: graph.contract
// CHECK-NEXT: coll.send
func.func @a_send_stays(%x: !w) -> !w attributes {coll.mesh = #mesh} {
  %0 = graph.contract %x, %x : (!w, !w) -> !w
  %1 = graph.contract %0, %x : (!w, !w) -> !w
  %sent = coll.send (%0) over ["dp"] to 1 : (!w) -> !coll.pending<>
  coll.done %sent : <>
  return %1 : !w
}
