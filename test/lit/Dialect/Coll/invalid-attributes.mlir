// RUN: kernel-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a mesh has at most 8 axes}}
func.func private @axes() attributes {coll.mesh = #coll.mesh<"a" = 1, "b" = 1, "c" = 1, "d" = 1, "e" = 1, "f" = 1, "g" = 1, "h" = 1, "i" = 1>}

// -----

// expected-error @+1 {{the name of an axis cannot start with '?'}}
func.func private @inferred() attributes {coll.mesh = #coll.mesh<"?0" = 2>}

// -----

// expected-error @+1 {{the axis "tp" needs at least one rank}}
func.func private @no_ranks() attributes {coll.mesh = #coll.mesh<"tp" = 0>}

// -----

// expected-error @+1 {{a mesh has at most 16777216 ranks}}
func.func private @ranks() attributes {coll.mesh = #coll.mesh<"dp" = 8192, "tp" = 4096>}

// -----

// expected-error @+1 {{the axis "tp" appears twice}}
func.func private @twice() attributes {coll.mesh = #coll.mesh<"tp" = 2, "tp" = 2>}

// -----

// expected-error @+1 {{"coll.mesh" must be a #coll.mesh}}
func.func private @number() attributes {coll.mesh = 4}

// -----

// expected-error @+1 {{"coll.coordinates" needs a function with a mesh}}
func.func private @no_mesh() attributes {coll.coordinates = 0}

// -----

// expected-error @+1 {{must leave a symbol for each axis of the mesh}}
func.func private @coordinates() attributes {coll.mesh = #coll.mesh<"tp" = 2>, coll.coordinates = 1, graph.symbols = array<i64: 0>}

// -----

// expected-error @+1 {{"coll.color" does not belong here}}
func.func private @unknown() attributes {coll.mesh = #coll.mesh<"tp" = 2>, coll.color}

// -----

!x = !graph.tensor<8 x 6 x f32>
func.func @chunk() attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>} {
  // expected-error @+1 {{"coll.chunk" does not belong here}}
  %0 = graph.empty {coll.chunk = array<i32: 1>} : !x
  return
}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{the axis "tp" appears twice}}
func.func private @placed_twice(!x {coll.placement = #coll.placement<["tp", "tp"]>}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{a dimension has at most 16 parts}}
func.func private @parts(!x {coll.placement = #coll.placement<[(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 8), _]>}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{the placement has 1 dimensions, and the tensor 2}}
func.func private @rank(!x {coll.placement = #coll.placement<["tp"]>}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{the mesh has no axis "pp"}}
func.func private @axis(!x {coll.placement = #coll.placement<["pp", _]>}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{must be positive, and multiply to its extent of 8}}
func.func private @product(!x {coll.placement = #coll.placement<[(2 by "tp", 3), _]>}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{must be positive, and multiply to its extent of 8}}
func.func private @negative(!x {coll.placement = #coll.placement<[(-2 by "tp", -4), _]>}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{of an argument or a result cannot be open}}
func.func private @open(!x {coll.placement = #coll.placement<[?, "tp"]>}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{splits a tensor, which then cannot have strides}}
func.func private @strides(!x {coll.placement = #coll.placement<["tp", _]>, graph.strides = #graph<sizes[1, 8]>}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{"coll.placement" needs a function with a mesh}}
func.func private @port_without_mesh(!x {coll.placement = #coll.placement<[_, _]>})

// -----

// expected-error @+1 {{"coll.memory" needs a tensor}}
func.func private @scalar(!graph.tensor<i64> {coll.memory = "host", graph.scalar}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{"coll.memory" must name a memory}}
func.func private @memory(!x {coll.memory = ""}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{names a stage that the mesh lacks}}
func.func private @stage(!x {coll.stage = #coll.stage<"dp" = 2>}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}

// -----

!x = !graph.tensor<8 x 6 x f32>
// expected-error @+1 {{"coll.factors" does not belong here}}
func.func private @result() -> (!x {coll.factors = #coll.placement<[_, _]>}) attributes {coll.mesh = #coll.mesh<"dp" = 2, "tp" = 4>}
