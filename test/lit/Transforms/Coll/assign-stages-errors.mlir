// RUN: kernel-opt %s --assign-stages --split-input-file --verify-diagnostics

!x = !graph.tensor<8 x f32>
func.func @splits(%x: !x {coll.stage = #coll.stage<"pp" = 0>}) -> !x
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  // expected-error @+1 {{the axis "pp" holds the stages of a pipeline, so it cannot also split a tensor}}
  %y = coll.shard %x as <["pp"]> : !x
  return %y : !x
}

// -----

!x = !graph.tensor<8 x f32>
func.func @two_axes(%x: !x {coll.stage = #coll.stage<"a" = 0>}) -> !x
    attributes {coll.mesh = #coll.mesh<"a" = 2, "b" = 2>} {
  // expected-error @+1 {{a graph has one pipeline, but there are stages on both "a" and "b"}}
  %y = coll.stage %x at <"b" = 1> : !x
  return %y : !x
}

// -----

!x = !graph.tensor<8 x f32>
// expected-error @+1 {{a pipeline has at most 1024 stages, but "pp" has 2000}}
func.func @too_many(%x: !x {coll.stage = #coll.stage<"pp" = 0>}) -> !x
    attributes {coll.mesh = #coll.mesh<"pp" = 2000>} {
  return %x : !x
}

// -----

!x = !graph.tensor<8 x f32>
// expected-error @+1 {{result 0 updates an argument, so it cannot have another stage}}
func.func @update(%x: !x) -> (!x {graph.updates = 0, coll.stage = #coll.stage<"pp" = 0>})
    attributes {coll.mesh = #coll.mesh<"pp" = 2>} {
  return %x : !x
}

// -----

// expected-error @+1 {{only the compiler can put a whole function on a stage}}
func.func @whole()
    attributes {coll.mesh = #coll.mesh<"pp" = 2>, coll.stage = #coll.stage<"pp" = 0>} {
  return
}
