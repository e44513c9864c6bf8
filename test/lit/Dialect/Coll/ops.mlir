// RUN: kernel-opt %s | kernel-opt | FileCheck %s
// RUN: kernel-opt %s --mlir-print-op-generic | kernel-opt | FileCheck %s

#mesh = #coll.mesh<"dp" = 2, "tp" = 4>
!x = !graph.tensor<8 x 6 x f32>
!rows = !graph.tensor<4 x 8 x 6 x f32>
!local = !graph.tensor<s0 x 6 x f32>

// CHECK-LABEL: @ports
// CHECK-SAME: {coll.memory = "/a b", coll.placement = #coll.placement<{{\[\[}}"tp", "dp"], _]>}
// CHECK-SAME: {coll.stage = #coll.stage<"dp" = 1>}
// CHECK-SAME: coll.blocking, coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>
func.func private @ports(
    !x {coll.placement = #coll.placement<[["tp", "dp"], _]>, coll.memory = "/a b"})
    -> (!x {coll.stage = #coll.stage<"dp" = 1>}) attributes {coll.mesh = #mesh, coll.blocking}

// CHECK-LABEL: @marks
func.func @marks(%x: !x) attributes {coll.mesh = #mesh} {
  // CHECK-NEXT: coll.shard %arg0 as <[?, "tp"]>
  %0 = coll.shard %x as <[?, "tp"]> : !x
  // CHECK-NEXT: coll.shard %arg0 as <[(2, 4 by ["tp", "dp"]), _]>
  %1 = coll.shard %x as <[(2, 4 by ["tp", "dp"]), _]> : !x
  // A lone part is its dimension.
  // CHECK-NEXT: coll.shard %arg0 as <["tp", _]>
  %2 = coll.shard %x as <[(8 by ["tp"]), (6)]> : !x
  // CHECK-NEXT: coll.like %arg0 as %0
  %3 = coll.like %x as %0 : !x, !x
  // CHECK-NEXT: coll.stage %arg0 at <"dp" = 1>
  %4 = coll.stage %x at <"dp" = 1> : !x
  // CHECK-NEXT: coll.micro_batch %arg0 number 3
  %5 = coll.micro_batch %x number 3 : !x
  // CHECK-NEXT: coll.move %arg0 from <"dp" = 0> to <"dp" = 1>
  %6 = coll.move %x from <"dp" = 0> to <"dp" = 1> : !x
  // CHECK-NEXT: coll.keep %arg0 in "host"
  %7 = coll.keep %x in "host" : !x
  return
}

// CHECK-LABEL: @local_parts
func.func @local_parts(%x: !x) attributes {coll.mesh = #mesh} {
  // CHECK-NEXT: coll.split %arg0 as <["?0", _]> over ["?0", "dp"]
  %0 = coll.split %x as <["?0", _]> over ["?0", "dp"] : (!x) -> !local
  // CHECK-NEXT: coll.coordinate "dp"
  %1 = coll.coordinate "dp" : !graph.tensor<i64>
  // CHECK-NEXT: coll.join %0 as <["?0", _]> over ["?0", "dp"] sum ["dp"]
  %2 = coll.join %0 as <["?0", _]> over ["?0", "dp"] sum ["dp"] : (!local) -> !x
  return
}

// CHECK-LABEL: @collectives
func.func @collectives(%x: !x, %rows: !rows) attributes {coll.mesh = #mesh} {
  // CHECK-NEXT: coll.all_reduce(%arg0, %arg1) over ["dp", "tp"] because "a \22sum\22"
  %a = coll.all_reduce (%x, %rows) over ["dp", "tp"] because "a \"sum\""
      : (!x, !rows) -> !coll.pending<!x, !rows>
  // CHECK-NEXT: coll.all_gather(%arg0) over ["tp"] {coll.chunk = array<i32: 0, 2>}
  %b = coll.all_gather (%x) over ["tp"] {coll.chunk = array<i32: 0, 2>}
      : (!x) -> !coll.pending<!rows>
  // CHECK-NEXT: coll.reduce_scatter(%arg1) over ["tp"]
  %c = coll.reduce_scatter (%rows) over ["tp"] : (!rows) -> !coll.pending<!x>
  // CHECK-NEXT: coll.all_to_all(%arg1) over ["tp"]
  %d = coll.all_to_all (%rows) over ["tp"] : (!rows) -> !coll.pending<!rows>
  // CHECK-NEXT: coll.permute(%arg0) over ["tp"] to [1, 2, 3, -1]
  %e = coll.permute (%x) over ["tp"] to [1, 2, 3, -1] : (!x) -> !coll.pending<!x>
  // CHECK-NEXT: coll.send(%arg0) over ["dp"] to 1 {{.*}} -> !coll.pending<>
  %f = coll.send (%x) over ["dp"] to 1 : (!x) -> !coll.pending<>
  // CHECK-NEXT: coll.receive() over ["dp"] from 1
  %g = coll.receive () over ["dp"] from 1 : () -> !coll.pending<!x>
  // CHECK-NEXT: coll.transfer(%arg0) over [] from "device" to "host"
  %h = coll.transfer (%x) over [] from "device" to "host" : (!x) -> !coll.pending<!x>
  // CHECK-NEXT: :2 = coll.done %0 : <!graph.tensor<8 x 6 x f32>, !graph.tensor<4 x 8 x 6 x f32>>
  %0:2 = coll.done %a : <!x, !rows>
  %1 = coll.done %b : <!rows>
  %2 = coll.done %c : <!x>
  %3 = coll.done %d : <!rows>
  %4 = coll.done %e : <!x>
  // CHECK: coll.done %5 : <>
  coll.done %f : <>
  %5 = coll.done %g : <!x>
  %6 = coll.done %h : <!x>
  return
}
