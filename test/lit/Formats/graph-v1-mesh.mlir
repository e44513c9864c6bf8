// Every op and attribute that the coll dialect adds to graph format 1. Users keep such files, so
// each release must compile this one: add to it, but never change what is here.

// RUN: kernel-opt %s --target=cpu --emit=bundle -o %t && head -c 8 %t | FileCheck %s --check-prefix=BUNDLE
// RUN: kernel-opt %s --target=sm_90 --emit=bundle -o %t
// RUN: kernel-opt %s --emit=graph | kernel-opt --emit=report | FileCheck %s

// BUNDLE: HEDDLEB
// CHECK: graph mesh_format_1 for cpu

!x = !graph.tensor<8 x 12 x f32>
!w = !graph.tensor<12 x 12 x f32>
!part = !graph.tensor<4 x 12 x f32>
!parts = !graph.tensor<2 x 4 x 12 x f32>
!inferred = !graph.tensor<s0 x 12 x f32>
!number = !graph.tensor<i64>
!on_ranks = !graph.tensor<2 x i64>
!on_rank = !graph.tensor<1 x i64>

module attributes {graph.version = 1 : i32} {
  func.func @mesh_format_1(
      %x: !x {coll.placement = #coll.placement<["dp", _]>},
      %nested: !x {coll.placement = #coll.placement<[["tp", "dp"], _]>},
      %heads: !x {coll.placement = #coll.placement<[_, (3, 4 by "tp")]>},
      %first: !w {coll.stage = #coll.stage<"pp" = 0>},
      %second: !w,
      %near: !x {coll.memory = "host"},
      %far: !x {coll.memory = "a directory"})
      -> (!x {coll.stage = #coll.stage<"pp" = 1>},
          !x {coll.placement = #coll.placement<[_, "tp"]>},
          !x {coll.memory = "host"}, !x, !x, !x, !on_ranks)
      attributes {coll.mesh = #coll.mesh<"pp" = 2, "dp" = 2, "tp" = 2>, coll.blocking,
                  graph.symbols = array<i64: 4>} {
    // A pipeline.
    %batch = coll.micro_batch %x number 0 : !x
    %hidden = graph.contract %batch, %first : (!x, !w) -> !x
    %last = coll.stage %second at <"pp" = 1> : !w
    %output = graph.contract %hidden, %last : (!x, !w) -> !x

    // Placing whole tensors.
    %sharded = coll.shard %nested as <[?, "tp"]> : !x
    %alike = coll.like %heads as %sharded : !x, !x
    %fetched = coll.keep %near in "device" : !x
    %kept = coll.keep %fetched in "host" : !x
    %stored = coll.keep %far in "another directory" : !x

    // Local parts, and collectives.
    %local = coll.split %x as <["dp", _]> over ["dp", "tp"] : (!x) -> !part
    %0 = coll.all_gather (%local) over ["tp"] : (!part) -> !coll.pending<!parts>
    %gathered = coll.done %0 : <!parts>
    %1 = coll.all_to_all (%gathered) over ["dp"] : (!parts) -> !coll.pending<!parts>
    %exchanged = coll.done %1 : <!parts>
    %2 = coll.reduce_scatter (%exchanged) over ["tp"] : (!parts) -> !coll.pending<!part>
    %scattered = coll.done %2 : <!part>
    %3 = coll.permute (%scattered) over ["dp"] to [1, -1] : (!part) -> !coll.pending<!part>
    %passed = coll.done %3 : <!part>
    %4 = coll.all_reduce (%passed, %local) over ["dp", "tp"] because "the code calls it"
        : (!part, !part) -> !coll.pending<!part, !part>
    %sums:2 = coll.done %4 : <!part, !part>
    %joined = coll.join %sums#0 as <["dp", _]> over ["dp", "tp"] sum ["tp"] : (!part) -> !x
    %coordinate = coll.coordinate "tp" : !number
    %own = graph.reshape %coordinate : (!number) -> !on_rank
    %coordinates = coll.join %own as <["tp"]> over ["tp"] sum [] : (!on_rank) -> !on_ranks

    // Axes that the compiler infers.
    %rows = coll.split %x as <["?0", _]> over ["?0"] : (!x) -> !inferred
    %again = coll.join %rows as <["?0", _]> over ["?0"] sum [] : (!inferred) -> !x

    return %output, %alike, %kept, %stored, %joined, %again, %coordinates
        : !x, !x, !x, !x, !x, !x, !on_ranks
  }
}
