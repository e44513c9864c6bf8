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

// The first gradient's chain moves up once a window of others has followed it.
// CHECK-LABEL: @a_chain_follows_its_first_link
// CHECK: %[[FIRST:.+]] = coll.all_reduce
// CHECK-COUNT-4: coll.all_reduce
// CHECK-NEXT: %[[SUM:.+]] = coll.done %[[FIRST]]
// CHECK-NEXT: coll.transfer(%[[SUM]])
// CHECK-NEXT: graph.contract
func.func @a_chain_follows_its_first_link(%g0: !w) -> (!w, !w, !w, !w, !w, !w)
    attributes {coll.mesh = #mesh} {
  %g1 = graph.contract %g0, %g0 : (!w, !w) -> !w
  %g2 = graph.contract %g1, %g0 : (!w, !w) -> !w
  %g3 = graph.contract %g2, %g0 : (!w, !w) -> !w
  %g4 = graph.contract %g3, %g0 : (!w, !w) -> !w
  %g5 = graph.contract %g4, %g0 : (!w, !w) -> !w
  %g6 = graph.contract %g5, %g0 : (!w, !w) -> !w
  %s1.p = coll.all_reduce (%g1) over ["dp"] : (!w) -> !coll.pending<!w>
  %s1 = coll.done %s1.p : <!w>
  %h1.p = coll.transfer (%s1) over [] from "device" to "host" : (!w) -> !coll.pending<!w>
  %h1 = coll.done %h1.p : <!w>
  %s2.p = coll.all_reduce (%g2) over ["dp"] : (!w) -> !coll.pending<!w>
  %s2 = coll.done %s2.p : <!w>
  %h2.p = coll.transfer (%s2) over [] from "device" to "host" : (!w) -> !coll.pending<!w>
  %h2 = coll.done %h2.p : <!w>
  %s3.p = coll.all_reduce (%g3) over ["dp"] : (!w) -> !coll.pending<!w>
  %s3 = coll.done %s3.p : <!w>
  %h3.p = coll.transfer (%s3) over [] from "device" to "host" : (!w) -> !coll.pending<!w>
  %h3 = coll.done %h3.p : <!w>
  %s4.p = coll.all_reduce (%g4) over ["dp"] : (!w) -> !coll.pending<!w>
  %s4 = coll.done %s4.p : <!w>
  %h4.p = coll.transfer (%s4) over [] from "device" to "host" : (!w) -> !coll.pending<!w>
  %h4 = coll.done %h4.p : <!w>
  %s5.p = coll.all_reduce (%g5) over ["dp"] : (!w) -> !coll.pending<!w>
  %s5 = coll.done %s5.p : <!w>
  %h5.p = coll.transfer (%s5) over [] from "device" to "host" : (!w) -> !coll.pending<!w>
  %h5 = coll.done %h5.p : <!w>
  return %h1, %h2, %h3, %h4, %h5, %g6 : !w, !w, !w, !w, !w, !w
}
