// RUN: kernel-opt %s --split-input-file --verify-diagnostics --differentiate | FileCheck %s

// Backwards, each collective is its transpose.
// CHECK-LABEL: @collectives
// CHECK: coll.permute({{.*}}) over ["tp"] to [2, 0, -1] because "the gradient
// CHECK: coll.all_reduce({{.*}}) over ["tp"] because "the gradient
// CHECK: coll.all_gather({{.*}}) over ["tp"] because "the gradient
// CHECK: coll.all_to_all({{.*}}) over ["tp"] because "the gradient
// CHECK: coll.reduce_scatter({{.*}}) over ["tp"] because "the gradient
// CHECK: coll.transfer({{.*}}) over [] from "device" to "host" because "the gradient
!row = !graph.tensor<4 x f32>
!rows = !graph.tensor<3 x 4 x f32>
func.func @collectives(%x: !row, %g: !row) -> !row attributes {coll.mesh = #coll.mesh<"tp" = 3>} {
  %v = graph.variable %x : !row
  %p = coll.transfer (%v) over [] from "host" to "device" : (!row) -> !coll.pending<!row>
  %0 = coll.done %p : <!row>
  %q = coll.all_gather (%0) over ["tp"] : (!row) -> !coll.pending<!rows>
  %1 = coll.done %q : <!rows>
  %r = coll.all_to_all (%1) over ["tp"] : (!rows) -> !coll.pending<!rows>
  %2 = coll.done %r : <!rows>
  %s = coll.reduce_scatter (%2) over ["tp"] : (!rows) -> !coll.pending<!row>
  %3 = coll.done %s : <!row>
  %t = coll.all_reduce (%3) over ["tp"] : (!row) -> !coll.pending<!row>
  %4 = coll.done %t : <!row>
  %u = coll.permute (%4) over ["tp"] to [1, -1, 0] : (!row) -> !coll.pending<!row>
  %5 = coll.done %u : <!row>
  %d = graph.gradient (%5) with (%g) by (%v) : (!row, !row, !row) -> !row
  return %d : !row
}

// -----

// Each of the equal copies along "dp" gets its share, and the shares are added up again.
// CHECK-LABEL: @borders
// CHECK: coll.split %arg1 as <["tp"]> over ["dp", "tp"]
// CHECK: arith.constant 3.0
// CHECK: arith.divf
// CHECK: coll.join {{.*}} as <["tp"]> over ["dp", "tp"] sum ["dp"]
// CHECK: coll.like {{.*}} as %arg0
!x = !graph.tensor<8 x f32>
!local = !graph.tensor<4 x f32>
func.func @borders(%x: !x, %g: !x) -> !x attributes {coll.mesh = #coll.mesh<"dp" = 3, "tp" = 2>} {
  %v = graph.variable %x : !x
  %0 = coll.split %v as <["tp"]> over ["dp", "tp"] : (!x) -> !local
  %1 = coll.join %0 as <["tp"]> over ["dp", "tp"] sum [] : (!local) -> !x
  %d = graph.gradient (%1) with (%g) by (%v) : (!x, !x, !x) -> !x
  return %d : !x
}

// -----

// CHECK-LABEL: @moves_back
// CHECK: coll.move %arg1 from <"pp" = 1> to <"pp" = 0>
!x = !graph.tensor<8 x f32>
func.func @moves_back(%x: !x, %g: !x) -> !x attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  %v = graph.variable %x : !x
  %0 = coll.move %v from <"pp" = 0> to <"pp" = 1> : !x
  %d = graph.gradient (%0) with (%g) by (%v) : (!x, !x, !x) -> !x
  return %d : !x
}
