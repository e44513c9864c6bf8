// RUN: kernel-opt %s --split-input-file --verify-diagnostics --propagate-placements --partition \
// RUN:   --simplify-graph | FileCheck %s

// Five rows on four ranks are 2, 2, 1 and 0. They are padded only to travel.
// CHECK-LABEL: @uneven_shards
// CHECK-SAME: !graph.tensor<clamp(-2 * s0 + 5, 2) x f32> {{.*}} coll.whole = #graph<sizes[5]>
// CHECK-SAME: coll.coordinates = 0
// CHECK: graph.pad {{.*}} -> !graph.tensor<2 x f32>
// CHECK: coll.all_gather({{.*}}) over ["tp"] because "hd.shard needs more of dimension 0"
// CHECK: graph.view {{.*}} (!graph.tensor<8 x f32>) -> !graph.tensor<5 x f32>
!x = !graph.tensor<5 x f32>
func.func @uneven_shards(%x: !x {coll.placement = #coll.placement<["tp"]>}) -> !x
    attributes {coll.mesh = #coll.mesh<"tp" = 4>} {
  %0 = coll.shard %x as <[_]> : !x
  return %0 : !x
}

// -----

// CHECK-LABEL: @slices_and_all_to_all
// CHECK: graph.view %arg0[4 * s0 + d1, 4 * d0 + d2]
// CHECK-NOT: coll.all_gather
// CHECK: coll.all_to_all({{.*}}) over ["tp"] {{.*}} (!graph.tensor<2 x 4 x 4 x f32>)
// CHECK-NOT: coll.all_gather
!x = !graph.tensor<8 x 8 x f32>
func.func @slices_and_all_to_all(%x: !x) -> !x attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %0 = coll.shard %x as <["tp", _]> : !x
  %1 = coll.shard %0 as <[_, "tp"]> : !x
  return %1 : !x
}

// -----

// CHECK-LABEL: @partial_sums_are_added_first
// CHECK-NOT: coll.all_reduce
// CHECK: graph.map "add"
// CHECK: coll.all_reduce({{.*}}) over ["tp"] because "a matrix product leaves a part of its sum
// CHECK: graph.map "square"
// CHECK-NOT: coll.all_reduce
!x = !graph.tensor<8 x 8 x f32>
func.func @partial_sums_are_added_first(%x: !x {coll.placement = #coll.placement<[_, "tp"]>},
    %v: !x {coll.placement = #coll.placement<["tp", _]>},
    %w: !x {coll.placement = #coll.placement<["tp", _]>}) -> !x
    attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %0 = graph.contract %x, %v : (!x, !x) -> !x
  %1 = graph.contract %x, %w : (!x, !x) -> !x
  %2 = graph.map "add" (%0, %1) : (!x, !x) -> !x {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    graph.yield %c : f32
  }
  %3 = graph.map "square" (%2) : (!x) -> !x {
  ^bb0(%a: f32):
    %c = arith.mulf %a, %a : f32
    graph.yield %c : f32
  }
  return %3 : !x
}

// -----

// CHECK-LABEL: @sum_and_maximum
// CHECK: graph.reduce max
// CHECK: coll.all_gather
// CHECK: graph.reduce max {{.*}} along [0]
// CHECK: coll.reduce_scatter
!x = !graph.tensor<8 x 6 x f32>
!row = !graph.tensor<6 x f32>
func.func @sum_and_maximum(%x: !x {coll.placement = #coll.placement<["dp", _]>})
    -> (!row, !row {coll.placement = #coll.placement<["dp"]>})
    attributes {coll.mesh = #coll.mesh<"dp" = 2>} {
  %0 = graph.reduce max %x along [0] : (!x) -> !row
  %1 = graph.reduce add %x along [0] : (!x) -> !row
  return %0, %1 : !row, !row
}

// -----

// The ranks' terms may be far larger than their sum.
// CHECK-LABEL: @reductions_are_added_before_they_are_rounded
// CHECK: coll.all_reduce
// CHECK: arith.truncf
func.func @reductions_are_added_before_they_are_rounded(
    %x: !graph.tensor<2 x f32> {coll.placement = #coll.placement<["dp"]>}) -> !graph.tensor<f16>
    attributes {coll.mesh = #coll.mesh<"dp" = 2>} {
  %0 = graph.reduce add %x along [0] : (!graph.tensor<2 x f32>) -> !graph.tensor<f32>
  %1 = graph.map "cast" (%0) : (!graph.tensor<f32>) -> !graph.tensor<f16> {
  ^bb0(%a: f32):
    %b = arith.truncf %a : f32 to f16
    graph.yield %b : f16
  }
  return %1 : !graph.tensor<f16>
}

// -----

// The table stays where it is, and an index is checked against all of it.
// CHECK-LABEL: @split_vocabulary
// CHECK: %[[STARTS:.*]] = graph.index [50 * s0] : !graph.tensor<100 x i64>
// CHECK: graph.gather %[[STARTS]][%arg1] {checked}
// CHECK: graph.gather %arg0[%{{[0-9]+}}] :
// CHECK: coll.all_reduce
!table = !graph.tensor<100 x f32>
func.func @split_vocabulary(%table: !table {coll.placement = #coll.placement<["tp"]>},
    %at: !graph.tensor<7 x i64>) -> !graph.tensor<7 x f32>
    attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %0 = graph.gather %table[%at] {checked} : (!table, !graph.tensor<7 x i64>) -> !graph.tensor<7 x f32>
  return %0 : !graph.tensor<7 x f32>
}

// -----

// CHECK-LABEL: @indices_are_not_sent
// CHECK: graph.index [4 * s0 + d0]
// CHECK: graph.index [d0]
// CHECK-NOT: coll.all_gather
!x = !graph.tensor<8 x i64>
func.func @indices_are_not_sent() -> (!x, !x) attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %0 = graph.index [d0] : !x
  %1 = coll.shard %0 as <["tp"]> : !x
  return %1, %0 : !x, !x
}

// -----

// The symbol that the split binds goes, and the argument's takes its number.
// CHECK-LABEL: @local_code
// CHECK-SAME: graph.symbol = 0
// CHECK-SAME: graph.symbols = array<i64: 9, 0>
// CHECK: graph.index [s0 + clamp(-3 * s1 + 5, 3)] : !graph.tensor<clamp(-3 * s1 + 5, 3) x i64>
// CHECK-NOT: coll.join
!x = !graph.tensor<5 x i64>
!local = !graph.tensor<s0 x i64>
func.func @local_code(%x: !x, %n: !graph.tensor<i64> {graph.scalar, graph.symbol = 1}) -> !x
    attributes {coll.mesh = #coll.mesh<"tp" = 2>, graph.symbols = array<i64: 3, 9>} {
  %0 = coll.split %x as <["tp"]> over ["tp"] : (!x) -> !local
  %1 = graph.index [s0 + s1] : !local
  %2 = coll.join %1 as <["tp"]> over ["tp"] sum [] : (!local) -> !x
  return %2 : !x
}

// -----

func.func @wrong_split(%x: !graph.tensor<8 x f32>) attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  // expected-error @+1 {{gives each rank an extent of 4, not 3}}
  %0 = coll.split %x as <["tp"]> over ["tp"] : (!graph.tensor<8 x f32>) -> !graph.tensor<3 x f32>
  return
}

// -----

func.func @wrong_join(%x: !graph.tensor<3 x f32>) attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  // expected-error @+1 {{needs parts of '!graph.tensor<4 x f32>'}}
  %0 = coll.join %x as <["tp"]> over ["tp"] sum []
      : (!graph.tensor<3 x f32>) -> !graph.tensor<8 x f32>
  return
}

// -----

func.func @too_early() attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  // expected-error @+1 {{must be gone before partitioning}}
  graph.recompute : () -> () {
    graph.yield
  }
  return
}
