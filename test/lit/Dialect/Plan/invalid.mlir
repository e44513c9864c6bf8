// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @plan(%x: !graph.tensor<8 x f32>) {
  // expected-error @+1 {{needs one offset, and an extent and a stride for each dimension}}
  %w = plan.window %x at [0] shape [8] strides [] : !graph.tensor<8 x f32> -> !tile.view<?xf32>
  return
}

// -----

func.func @plan() {
  // expected-error @+1 {{needs one size}}
  %n = plan.size [1, 2]
  return
}

// -----

func.func @plan() {
  // expected-error @+1 {{uses s0, which the symbols do not settle}}
  %n = plan.size [s0]
  return
}

// -----

func.func @plan(%x: !graph.tensor<8 x f32>) {
  // expected-error @+1 {{can lie only above slots}}
  %s = plan.slot above %x : (!graph.tensor<8 x f32>) -> !graph.tensor<8 x f32>
  return
}

// -----

func.func @plan() {
  // expected-error @+1 {{needs three extents of the grid}}
  plan.launch @k grid [1] () writes [] fused [] unfused []
  return
}

// -----

func.func @plan(%x: !tile.view<?xf32>) {
  // expected-error @+1 {{takes only windows, sizes and scalar arguments}}
  plan.launch @k grid [1, 1, 1] (%x) writes [] fused [] unfused [] : (!tile.view<?xf32>)
  return
}

// -----

func.func @plan() {
  // expected-error @+1 {{can write only its windows}}
  plan.launch @k grid [1, 1, 1] () writes [0] fused [] unfused []
  return
}

// -----

func.func @plan() {
  // expected-error @+1 {{needs a module @k with a kernel that takes ()}}
  plan.launch @k grid [1, 1, 1] () writes [] fused [] unfused []
  return
}

// -----

// expected-error @+1 {{must be directly in a function}}
%n = plan.size [1]

// -----

func.func @plan() {
  %low = plan.slot : () -> !graph.tensor<8 x f32>
  // expected-error @+1 {{can lie only above slots of its own memory}}
  %high = plan.slot in "host" above %low : (!graph.tensor<8 x f32>) -> !graph.tensor<8 x f32>
  return
}

// -----

func.func @plan(%x: !graph.tensor<8 x f32> {coll.memory = "host"}) {
  %w = plan.window %x at [0] shape [8] strides [1] : !graph.tensor<8 x f32> -> !tile.view<?xf32>
  // expected-error @+1 {{runs on the device, and cannot reach a buffer in host}}
  plan.launch @k grid [1, 1, 1] (%w) writes [] fused [] unfused [] : (!tile.view<?xf32>)
  return
}

// -----

func.func @plan(%x: !graph.tensor<8 x f32>) {
  %w = plan.window %x at [0] shape [4] strides [2] : !graph.tensor<8 x f32> -> !tile.view<?xf32>
  // expected-error @+1 {{takes only windows with one stride, of 1}}
  %flight = plan.start send over [] (%w) into () : (!tile.view<?xf32>) -> ()
  plan.finish %flight
  return
}

// -----

func.func @plan(%x: !graph.tensor<8 x f32>) {
  %w = plan.window %x at [0] shape [8] strides [1] : !graph.tensor<8 x f32> -> !tile.view<?xf32>
  // expected-error @+1 {{has the wrong number of sources or targets}}
  %flight = plan.start transfer over [] (%w) into () : (!tile.view<?xf32>) -> ()
  plan.finish %flight
  return
}

// -----

func.func @plan() {
  // expected-error @+1 {{must be used by one plan.finish, and nothing else}}
  %flight = plan.start transfer over [] () into () : () -> ()
  return
}

// -----

func.func @plan() {
  // expected-error @+1 {{names "tp", which the mesh lacks}}
  %flight = plan.start all_reduce over ["tp"] () into () : () -> ()
  plan.finish %flight
  return
}

// -----

func.func @plan(%flight: !plan.flight) {
  // expected-error @+1 {{needs a plan.start}}
  plan.finish %flight
  return
}
