// RUN: kernel-opt %s --repeat-gathers | FileCheck %s

#mesh = #coll.mesh<"dp" = 2>
!shard = !graph.tensor<64 x 128 x f32>
!rows = !graph.tensor<2 x 64 x 128 x f32>
!w = !graph.tensor<128 x 128 x f32>
!bias = !graph.tensor<64 x f32>
!biases = !graph.tensor<2 x 64 x f32>

// Three layers are fetched between the uses of %arg1, and none between those of %arg4.
// CHECK-LABEL: @distant_uses
// CHECK: coll.all_gather(%arg1)
// CHECK: coll.all_gather(%arg5)
// CHECK-COUNT-3: coll.transfer
// CHECK-NOT: coll.transfer
// CHECK: coll.all_gather(%arg1)
// CHECK-NEXT: %[[ROWS:.+]] = coll.done
// CHECK-NEXT: %[[AGAIN:.+]] = graph.reshape %[[ROWS]]
// CHECK-NEXT: graph.contract %{{.+}}, %[[AGAIN]]
// A bias stays whole.
// CHECK-NEXT: graph.after
// CHECK-NEXT: return
func.func @distant_uses(%x: !w, %first: !shard, %b: !w, %c: !w, %d: !w, %bias: !bias)
    -> (!w, !w) attributes {coll.mesh = #mesh} {
  %rows.p = coll.all_gather (%first) over ["dp"] : (!shard) -> !coll.pending<!rows>
  %rows = coll.done %rows.p : <!rows>
  %w0 = graph.reshape %rows : (!rows) -> !w
  %0 = graph.contract %x, %w0 : (!w, !w) -> !w
  %biases.p = coll.all_gather (%bias) over ["dp"] : (!bias) -> !coll.pending<!biases>
  %biases = coll.done %biases.p : <!biases>
  %biased = graph.after %0(%biases) : (!w, !biases) -> !w
  %w1.p = coll.transfer (%b) over [] from "host" to "device" : (!w) -> !coll.pending<!w>
  %w1 = coll.done %w1.p : <!w>
  %1 = graph.contract %biased, %w1 : (!w, !w) -> !w
  %w2.p = coll.transfer (%c) over [] from "host" to "device" : (!w) -> !coll.pending<!w>
  %w2 = coll.done %w2.p : <!w>
  %2 = graph.contract %1, %w2 : (!w, !w) -> !w
  %w3.p = coll.transfer (%d) over [] from "host" to "device" : (!w) -> !coll.pending<!w>
  %w3 = coll.done %w3.p : <!w>
  %3 = graph.contract %2, %w3 : (!w, !w) -> !w
  %4 = graph.contract %3, %w3 : (!w, !w) -> !w
  %5 = graph.contract %4, %w0 : (!w, !w) -> !w
  %6 = graph.after %5(%biases) : (!w, !biases) -> !w
  return %5, %6 : !w, !w
}

// CHECK-LABEL: @a_recomputed_region_can_fetch_ahead
// CHECK-NEXT: %[[FIRST:.+]] = graph.contract
// CHECK-NEXT: coll.transfer(%arg1)
// CHECK-NEXT: %[[W:.+]] = coll.done
// CHECK-NEXT: graph.contract %[[FIRST]], %[[W]]
func.func @a_recomputed_region_can_fetch_ahead(%x: !w, %kept: !w) -> !w {
  %0 = graph.contract %x, %x : (!w, !w) -> !w
  %late = graph.after %kept(%0) : (!w, !w) -> !w
  %w.p = coll.transfer (%late) over [] from "host" to "device" : (!w) -> !coll.pending<!w>
  %w = coll.done %w.p : <!w>
  %1 = graph.contract %0, %w : (!w, !w) -> !w
  return %1 : !w
}
