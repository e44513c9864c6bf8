// RUN: kernel-opt %s --split-input-file --verify-diagnostics

!x = !graph.tensor<8 x 6 x f32>
func.func @no_mesh(%x: !x) {
  // expected-error @+1 {{needs a function with a mesh}}
  %0 = coll.shard %x as <[_, _]> : !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @shard(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{the mesh has no axis "?0"}}
  %0 = coll.shard %x as <["?0", _]> : !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
!row = !graph.tensor<6 x f32>
func.func @like(%x: !x, %row: !row) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs a model of its own shape}}
  %0 = coll.like %x as %row : !x, !row
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @stage_axis(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{names "pp", which the mesh lacks}}
  %0 = coll.stage %x at <"pp" = 0> : !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @stage_index(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{names the coordinate 2, but "dp" has 2}}
  %0 = coll.stage %x at <"dp" = 2> : !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @move_nowhere(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs two stages of one axis}}
  %0 = coll.move %x from <"dp" = 1> to <"dp" = 1> : !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @move_across(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs two stages of one axis}}
  %0 = coll.move %x from <"dp" = 0> to <"tp" = 1> : !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @move_from(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{names the coordinate 4}}
  %0 = coll.move %x from <"tp" = 4> to <"tp" = 1> : !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @keep(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{must name a memory}}
  %0 = coll.keep %x in "" : !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @over_twice(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{names "tp" twice}}
  %0 = coll.split %x as <[_, _]> over ["tp", "tp"] : (!x) -> !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
!half = !graph.tensor<8 x 6 x f16>
func.func @split_element(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{must keep the rank and the element type}}
  %0 = coll.split %x as <[_, _]> over ["tp"] : (!x) -> !half
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @split_open(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{cannot leave a dimension open}}
  %0 = coll.split %x as <[?, _]> over ["tp"] : (!x) -> !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @split_over(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{is not over "dp"}}
  %0 = coll.split %x as <["dp", _]> over ["tp"] : (!x) -> !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @sum_over(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{is not over "dp"}}
  %0 = coll.join %x as <[_, _]> over ["tp"] sum ["dp"] : (!x) -> !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @sum_placed(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{names "tp" twice}}
  %0 = coll.join %x as <["tp", _]> over ["tp"] sum ["tp"] : (!x) -> !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @join_inferred(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{must place or sum "?0"}}
  %0 = coll.join %x as <[_, _]> over ["?0"] sum [] : (!x) -> !x
  return
}

// -----

!bits = !graph.tensor<4 x i1>
func.func @join_bits(%x: !bits) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{cannot add i1; extend it first}}
  %0 = coll.join %x as <[_]> over ["tp"] sum ["tp"] : (!bits) -> !bits
  return
}

// -----

!row = !graph.tensor<6 x f32>
func.func @coordinate() attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{must give an i64 of rank 0}}
  %0 = coll.coordinate "tp" : !row
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @no_done(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{must be used by one coll.done, and nothing else}}
  %p = coll.all_reduce (%x) over ["tp"] : (!x) -> !coll.pending<!x>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @two_dones(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{must be used by one coll.done}}
  %p = coll.all_reduce (%x) over ["tp"] : (!x) -> !coll.pending<!x>
  %0 = coll.done %p : <!x>
  %1 = coll.done %p : <!x>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @no_start(%p: !coll.pending<!x>) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs its start in the same block}}
  %0 = coll.done %p : <!x>
  return
}

// -----

func.func @not_tensors() attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{can only move tensors}}
  %p = coll.receive () over ["tp"] from 0 : () -> !coll.pending<f32>
  %y = coll.done %p : <f32>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @no_axis(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs an axis}}
  %p = coll.all_reduce (%x) over [] : (!x) -> !coll.pending<!x>
  %y = coll.done %p : <!x>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
!rows = !graph.tensor<4 x 8 x 6 x f32>
func.func @two_axes(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs one axis}}
  %p = coll.all_gather (%x) over ["dp", "tp"] : (!x) -> !coll.pending<!rows>
  %y = coll.done %p : <!rows>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
!half = !graph.tensor<8 x 6 x f16>
func.func @types(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{must keep the types}}
  %p = coll.all_reduce (%x) over ["tp"] : (!x) -> !coll.pending<!half>
  %y = coll.done %p : <!half>
  return
}

// -----

!bits = !graph.tensor<4 x i1>
func.func @reduce_bits(%x: !bits) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{cannot add i1}}
  %p = coll.all_reduce (%x) over ["tp"] : (!bits) -> !coll.pending<!bits>
  %y = coll.done %p : <!bits>
  return
}

// -----

!bits = !graph.tensor<4 x i1>
!bit = !graph.tensor<i1>
func.func @scatter_bits(%x: !bits) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{cannot add i1}}
  %p = coll.reduce_scatter (%x) over ["tp"] : (!bits) -> !coll.pending<!bit>
  %y = coll.done %p : <!bit>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
!rows = !graph.tensor<4 x 8 x 6 x f32>
func.func @gather_rows(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{for each rank}}
  %p = coll.all_gather (%x) over ["dp"] : (!x) -> !coll.pending<!rows>
  %y = coll.done %p : <!rows>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
!row = !graph.tensor<6 x f32>
func.func @scatter_rows(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{for each rank}}
  %p = coll.reduce_scatter (%x) over ["tp"] : (!x) -> !coll.pending<!row>
  %y = coll.done %p : <!row>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @all_to_all_rows(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{to have a row for each rank}}
  %p = coll.all_to_all (%x) over ["tp"] : (!x) -> !coll.pending<!x>
  %y = coll.done %p : <!x>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @few_targets(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs 4 targets, each a different rank or -1}}
  %p = coll.permute (%x) over ["tp"] to [1, 0] : (!x) -> !coll.pending<!x>
  %y = coll.done %p : <!x>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @same_target(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs 2 targets}}
  %p = coll.permute (%x) over ["dp"] to [1, 1] : (!x) -> !coll.pending<!x>
  %y = coll.done %p : <!x>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @far_target(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs 2 targets}}
  %p = coll.permute (%x) over ["dp"] to [2, -1] : (!x) -> !coll.pending<!x>
  %y = coll.done %p : <!x>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @send_gives(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{gives no tensors}}
  %p = coll.send (%x) over ["dp"] to 1 : (!x) -> !coll.pending<!x>
  %y = coll.done %p : <!x>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @send_peer(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{names the coordinate 2}}
  %p = coll.send (%x) over ["dp"] to 2 : (!x) -> !coll.pending<>
  coll.done %p : <>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @receive_takes(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{takes no tensors}}
  %p = coll.receive (%x) over ["dp"] from 1 : (!x) -> !coll.pending<!x>
  %y = coll.done %p : <!x>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @one_memory(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs two memories, and no axes}}
  %p = coll.transfer (%x) over [] from "host" to "host" : (!x) -> !coll.pending<!x>
  %y = coll.done %p : <!x>
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @transfer_axes(%x: !x) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{needs two memories, and no axes}}
  %p = coll.transfer (%x) over ["dp"] from "host" to "device" : (!x) -> !coll.pending<!x>
  %y = coll.done %p : <!x>
  return
}
