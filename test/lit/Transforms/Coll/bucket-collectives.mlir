// RUN: kernel-opt %s --bucket-collectives=min-bytes=1024 | FileCheck %s

#mesh = #coll.mesh<"dp" = 2, "tp" = 2>
!x = !graph.tensor<8 x 8 x f32>
!half = !graph.tensor<8 x 8 x f16>
!large = !graph.tensor<32 x 32 x f32>
!shard = !graph.tensor<4 x 8 x f32>
!rows = !graph.tensor<2 x 4 x 8 x f32>

// CHECK-LABEL: @sums_join_the_last
// CHECK-NEXT: coll.all_reduce(%arg1) over ["dp"]
// CHECK-NEXT: coll.all_reduce(%arg2) over ["dp"]
// CHECK-NEXT: coll.all_reduce(%arg0) over ["tp"]
// CHECK-NEXT: %[[Y:.+]] = graph.contract
// CHECK-NEXT: %[[BOTH:.+]] = coll.all_reduce(%arg0, %[[Y]]) over ["dp"] because "x; y"
// CHECK-NEXT: %[[SUMS:.+]]:2 = coll.done %[[BOTH]]
// CHECK: return %[[SUMS]]#0, %[[SUMS]]#1
func.func @sums_join_the_last(%x: !x, %half: !half, %large: !large)
    -> (!x, !x, !half, !large, !x) attributes {coll.mesh = #mesh} {
  %a = coll.all_reduce (%x) over ["dp"] because "x" : (!x) -> !coll.pending<!x>
  %c = coll.all_reduce (%half) over ["dp"] : (!half) -> !coll.pending<!half>
  %d = coll.all_reduce (%large) over ["dp"] : (!large) -> !coll.pending<!large>
  %e = coll.all_reduce (%x) over ["tp"] : (!x) -> !coll.pending<!x>
  %y = graph.contract %x, %x : (!x, !x) -> !x
  %b.p = coll.all_reduce (%y) over ["dp"] because "y" : (!x) -> !coll.pending<!x>
  %b = coll.done %b.p : <!x>
  %0 = coll.done %a : <!x>
  %1 = coll.done %c : <!half>
  %2 = coll.done %d : <!large>
  %3 = coll.done %e : <!x>
  return %0, %b, %1, %2, %3 : !x, !x, !half, !large, !x
}

// CHECK-LABEL: @a_wait_ends_the_bucket
// CHECK-COUNT-2: coll.all_reduce(%{{[a-z0-9]+}}) over
func.func @a_wait_ends_the_bucket(%x: !x) -> !x attributes {coll.mesh = #mesh} {
  %a.p = coll.all_reduce (%x) over ["dp"] : (!x) -> !coll.pending<!x>
  %a = coll.done %a.p : <!x>
  %b.p = coll.all_reduce (%a) over ["dp"] : (!x) -> !coll.pending<!x>
  %b = coll.done %b.p : <!x>
  return %b : !x
}

// The last tensor is not known by then.
// CHECK-LABEL: @gathers_join_the_first
// CHECK-NEXT: %[[TOP:.+]] = graph.view %arg1
// CHECK-NEXT: coll.all_gather(%arg0, %[[TOP]])
// CHECK-NEXT: coll.done
// CHECK-NEXT: graph.contract
// CHECK: coll.all_gather(%{{[0-9]+}})
func.func @gathers_join_the_first(%shard: !shard, %x: !x) -> !rows
    attributes {coll.mesh = #mesh} {
  %a.p = coll.all_gather (%shard) over ["dp"] : (!shard) -> !coll.pending<!rows>
  %a = coll.done %a.p : <!rows>
  %y = graph.contract %shard, %x : (!shard, !x) -> !shard
  %top = graph.view %x[d0, d1] : (!x) -> !shard
  %b.p = coll.all_gather (%top) over ["dp"] : (!shard) -> !coll.pending<!rows>
  %b = coll.done %b.p : <!rows>
  %c.p = coll.all_gather (%y) over ["dp"] : (!shard) -> !coll.pending<!rows>
  %c = coll.done %c.p : <!rows>
  %all = graph.after %a(%b, %c) : (!rows, !rows, !rows) -> !rows
  return %all : !rows
}
