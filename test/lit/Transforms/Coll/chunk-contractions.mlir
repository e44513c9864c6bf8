// RUN: kernel-opt %s --chunk-contractions=min-bytes=65536 | FileCheck %s

#mesh = #coll.mesh<"tp" = 2>
!x = !graph.tensor<300 x 128 x f32>
!w = !graph.tensor<128 x 128 x f32>

// CHECK-LABEL: @rows_of_a_sum
// CHECK: graph.view %arg0[d0, d1] {{.*}} -> !graph.tensor<128 x 128 x f32>
// CHECK-NEXT: graph.contract %{{.+}}, %arg1
// CHECK-NEXT: coll.all_reduce{{.*}} because "why" {coll.chunk = array<i32: 0, 2>}
// CHECK-NEXT: graph.view %arg0[d0 + 128, d1] {{.*}} -> !graph.tensor<172 x 128 x f32>
// CHECK-NEXT: graph.contract %{{.+}}, %arg1
// CHECK-NEXT: coll.all_reduce{{.*}} because "why" {coll.chunk = array<i32: 1, 2>}
// CHECK: graph.pad %{{.+}} at [128, 0]
// CHECK: graph.map "join chunks"
func.func @rows_of_a_sum(%x: !x, %w: !w) -> !x attributes {coll.mesh = #mesh} {
  %y = graph.contract %x, %w : (!x, !w) -> !x
  %sum.p = coll.all_reduce (%y) over ["tp"] because "why" : (!x) -> !coll.pending<!x>
  %sum = coll.done %sum.p : <!x>
  return %sum : !x
}

!wide = !graph.tensor<128 x 256 x f32>
!rows = !graph.tensor<2 x 64 x 256 x f32>
!shard = !graph.tensor<64 x 256 x f32>

// CHECK-LABEL: @columns_of_a_scattered_sum
// CHECK-COUNT-2: graph.contract %arg0, {{.*}} -> !graph.tensor<128 x 128 x f32>
// CHECK: coll.reduce_scatter{{.*}}array<i32: 0, 2>} : (!graph.tensor<2 x 64 x 128 x f32>)
// CHECK: graph.view %arg1[d0, d1 + 128]
// CHECK: graph.view %arg2[d0, d1 + 128]
// CHECK: coll.reduce_scatter{{.*}}array<i32: 1, 2>}
func.func @columns_of_a_scattered_sum(%x: !w, %q: !wide, %k: !wide) -> !shard
    attributes {coll.mesh = #mesh} {
  %0 = graph.contract %x, %q : (!w, !wide) -> !wide
  %1 = graph.contract %x, %k : (!w, !wide) -> !wide
  %2 = graph.map "add" (%0, %1) : (!wide, !wide) -> !wide {
  ^bb0(%lhs: f32, %rhs: f32):
    %sum = arith.addf %lhs, %rhs : f32
    graph.yield %sum : f32
  }
  %rows = graph.reshape %2 : (!wide) -> !rows
  %sum.p = coll.reduce_scatter (%rows) over ["tp"] : (!rows) -> !coll.pending<!shard>
  %sum = coll.done %sum.p : <!shard>
  return %sum : !shard
}

!half = !graph.tensor<150 x 128 x f32>
!halves = !graph.tensor<2 x 150 x 128 x f32>

// CHECK-LABEL: @rows_of_a_gather
// CHECK: coll.all_gather{{.*}}array<i32: 0, 2>} : (!graph.tensor<75 x 128 x f32>)
// CHECK: coll.all_gather{{.*}}array<i32: 1, 2>}
// CHECK-COUNT-2: graph.contract {{.*}} -> !graph.tensor<150 x 128 x f32>
// CHECK: %[[JOINED:.+]] = graph.map "join chunks"{{.*}} -> !graph.tensor<2 x 150 x 128 x f32>
// CHECK: graph.reshape %[[JOINED]]
func.func @rows_of_a_gather(%half: !half, %w: !w) -> !x attributes {coll.mesh = #mesh} {
  %halves.p = coll.all_gather (%half) over ["tp"] : (!half) -> !coll.pending<!halves>
  %halves = coll.done %halves.p : <!halves>
  %x = graph.reshape %halves : (!halves) -> !x
  %y = graph.contract %x, %w : (!x, !w) -> !x
  return %y : !x
}

// CHECK-NOT: coll.chunk
func.func @small(%w: !w) -> !w attributes {coll.mesh = #mesh} {
  %y = graph.contract %w, %w : (!w, !w) -> !w
  %sum.p = coll.all_reduce (%y) over ["tp"] : (!w) -> !coll.pending<!w>
  %sum = coll.done %sum.p : <!w>
  return %sum : !w
}

func.func @hidden_already(%x: !x, %w: !w) -> (!x, !x) attributes {coll.mesh = #mesh} {
  %y = graph.contract %x, %w : (!x, !w) -> !x
  %pending = coll.all_reduce (%y) over ["tp"] : (!x) -> !coll.pending<!x>
  %other = graph.contract %x, %w : (!x, !w) -> !x
  %sum = coll.done %pending : <!x>
  return %sum, %other : !x, !x
}

func.func @read_whole_too(%x: !x, %w: !w) -> (!x, !x) attributes {coll.mesh = #mesh} {
  %y = graph.contract %x, %w : (!x, !w) -> !x
  %sum.p = coll.all_reduce (%y) over ["tp"] : (!x) -> !coll.pending<!x>
  %sum = coll.done %sum.p : <!x>
  return %sum, %y : !x, !x
}

func.func @blocking(%x: !x, %w: !w) -> !x attributes {coll.mesh = #mesh, coll.blocking} {
  %y = graph.contract %x, %w : (!x, !w) -> !x
  %sum.p = coll.all_reduce (%y) over ["tp"] : (!x) -> !coll.pending<!x>
  %sum = coll.done %sum.p : <!x>
  return %sum : !x
}
