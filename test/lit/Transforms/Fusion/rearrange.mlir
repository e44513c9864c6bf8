// RUN: kernel-opt %s --split-input-file --fuse | FileCheck %s

// CHECK-LABEL: func @a_reshape_of_a_transpose_is_strides
// CHECK: plan.window %arg0 at [0] shape [6, s0] strides [1, 6]
// CHECK: plan.launch {{.*}} fused ["copy"]
// CHECK-NOT: plan.launch
func.func @a_reshape_of_a_transpose_is_strides(%x: !graph.tensor<s0 x 6 x f32>)
    -> !graph.tensor<2 x 3 * s0 x f32> attributes {graph.symbols = array<i64: 4>} {
  %t = graph.view %x[d1, d0] : (!graph.tensor<s0 x 6 x f32>) -> !graph.tensor<6 x s0 x f32>
  %r = graph.reshape %t : (!graph.tensor<6 x s0 x f32>) -> !graph.tensor<2 x 3 * s0 x f32>
  return %r : !graph.tensor<2 x 3 * s0 x f32>
}

// -----

// CHECK-LABEL: func @a_view_that_no_strides_give_is_stored_first
// CHECK: plan.launch {{.*}} unfused ["stored, since no strides give the next view of it"]
// CHECK: plan.window %{{.*}} at [1] shape [5] strides [1]
// CHECK: plan.launch
func.func @a_view_that_no_strides_give_is_stored_first(%x: !graph.tensor<2 x 3 x f32>)
    -> !graph.tensor<5 x f32> {
  %t = graph.view %x[d1, d0] : (!graph.tensor<2 x 3 x f32>) -> !graph.tensor<3 x 2 x f32>
  %r = graph.reshape %t : (!graph.tensor<3 x 2 x f32>) -> !graph.tensor<6 x f32>
  %s = graph.view %r[d0 + 1] : (!graph.tensor<6 x f32>) -> !graph.tensor<5 x f32>
  return %s : !graph.tensor<5 x f32>
}

// -----

// CHECK-LABEL: func @a_pad_loads_within_its_source
// CHECK: plan.window %arg0 at [0] shape [100] strides [1]
// CHECK: tile.load %{{.*}}[%c-3_i64{{.*}}] along [0] : !tile.view<?xf32> -> tensor<128xf32>
func.func @a_pad_loads_within_its_source(%x: !graph.tensor<100 x f32>) -> !graph.tensor<128 x f32> {
  %p = graph.pad %x at [3] : (!graph.tensor<100 x f32>) -> !graph.tensor<128 x f32>
  return %p : !graph.tensor<128 x f32>
}
