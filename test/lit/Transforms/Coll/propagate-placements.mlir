// RUN: kernel-opt %s --split-input-file --verify-diagnostics --propagate-placements | FileCheck %s

// A split passes through a reshape as parts, and back out of one.
// CHECK-LABEL: @reshapes
// CHECK: graph.reshape {{.*}} coll.placement = #coll.placement<[(4 by "dp", 6 by "tp"), _]>
// CHECK: graph.reshape {{.*}} coll.placement = #coll.placement<["dp", "tp", _, _]>
!x = !graph.tensor<4 x 6 x 16 x f32>
!rows = !graph.tensor<24 x 16 x f32>
!heads = !graph.tensor<4 x 6 x 2 x 8 x f32>
func.func @reshapes(%x: !x {coll.placement = #coll.placement<["dp", "tp", _]>}) -> !heads
    attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 2>} {
  %0 = graph.reshape %x : (!x) -> !rows
  %1 = graph.reshape %0 : (!rows) -> !heads
  return %1 : !heads
}

// -----

// With the rows split over the weights' axis, the rows move and the weights stay.
// CHECK-LABEL: @sequence_parallel
// CHECK: graph.contract {{.*}} {coll.factors = #coll.placement<[_, "tp", _]>, coll.placement = #coll.placement<[_, "tp"]>}
// CHECK: graph.contract {{.*}} {coll.factors = #coll.placement<[_, _, "tp"]>, coll.placement = #coll.placement<["tp", _]>}
!x = !graph.tensor<4096 x 16 x f32>
!h = !graph.tensor<4096 x 64 x f32>
!up = !graph.tensor<16 x 64 x f32>
!down = !graph.tensor<64 x 16 x f32>
func.func @sequence_parallel(%x: !x {coll.placement = #coll.placement<["tp", _]>},
    %up: !up {coll.placement = #coll.placement<[_, "tp"]>},
    %down: !down {coll.placement = #coll.placement<["tp", _]>})
    -> (!x {coll.placement = #coll.placement<["tp", _]>})
    attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %0 = graph.contract %x, %up : (!x, !up) -> !h
  %1 = graph.contract %0, %down : (!h, !down) -> !x
  return %1 : !x
}

// -----

// A later placement splits the work before it, unless another user needs all of it.
// CHECK-LABEL: @wishes
// CHECK: graph.contract %arg0, %arg0 {coll.factors = #coll.placement<["dp", _, _]>
// CHECK: graph.contract %arg1, %arg1 :
!x = !graph.tensor<8 x 8 x f32>
func.func @wishes(%x: !x, %y: !x) -> (!x, !x, !x) attributes {coll.mesh = #coll.mesh<"dp" = 2>} {
  %0 = graph.contract %x, %x : (!x, !x) -> !x
  %1 = coll.shard %0 as <["dp", _]> : !x
  %2 = graph.contract %y, %y : (!x, !x) -> !x
  %3 = coll.shard %2 as <["dp", _]> : !x
  return %1, %2, %3 : !x, !x, !x
}

// -----

// CHECK-LABEL: @open_dimensions_keep_their_axes
// CHECK: coll.shard {{.*}} coll.placement = #coll.placement<["dp", "tp"]>
// CHECK: coll.shard {{.*}} coll.placement = #coll.placement<[_, "dp"]>
!x = !graph.tensor<8 x 8 x f32>
func.func @open_dimensions_keep_their_axes(%x: !x {coll.placement = #coll.placement<["dp", _]>})
    -> (!x, !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 2>} {
  %0 = coll.shard %x as <[?, "tp"]> : !x
  %1 = coll.shard %x as <[?, "dp"]> : !x
  return %0, %1 : !x, !x
}

// -----

// The second half of a fused weight is split as that is.
// CHECK-LABEL: @slice_of_parts
// CHECK: graph.view {{.*}} coll.placement = #coll.placement<["tp"]>
func.func @slice_of_parts(
    %x: !graph.tensor<12 x f32> {coll.placement = #coll.placement<[(2, 6 by "tp")]>})
    -> !graph.tensor<6 x f32> attributes {coll.mesh = #coll.mesh<"tp" = 4>} {
  %0 = graph.view %x[d0 + 6] : (!graph.tensor<12 x f32>) -> !graph.tensor<6 x f32>
  return %0 : !graph.tensor<6 x f32>
}

// -----

// CHECK-LABEL: @inferred_axes
// CHECK: coll.split %arg0 as <[_, (4 by "tp", 2)]> over ["tp"]
// CHECK: coll.join {{.*}} over ["tp"] sum []
!x = !graph.tensor<6 x 8 x f32>
!local = !graph.tensor<s0 x 2 * s1 x f32>
func.func @inferred_axes(%x: !x {coll.placement = #coll.placement<[_, "tp"]>}) -> !x
    attributes {coll.mesh = #coll.mesh<"tp" = 2>, graph.symbols = array<i64: 6, 4>} {
  %0 = coll.split %x as <["?0", (4 by "?1", 2)]> over ["?0", "?1"] : (!x) -> !local
  %1 = coll.join %0 as <["?0", (4 by "?1", 2)]> over ["?0", "?1"] sum [] : (!local) -> !x
  return %1 : !x
}

// -----

func.func @part_escapes(%x: !graph.tensor<8 x f32>) -> !graph.tensor<4 x f32>
    attributes {coll.mesh = #coll.mesh<"tp" = 2>} {
  %0 = coll.split %x as <["tp"]> over ["tp"] : (!graph.tensor<8 x f32>) -> !graph.tensor<4 x f32>
  // expected-error @+1 {{a rank's local part is used as a whole tensor}}
  return %0 : !graph.tensor<4 x f32>
}
