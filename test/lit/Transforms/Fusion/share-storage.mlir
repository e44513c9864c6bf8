// RUN: kernel-opt %s --split-input-file --fuse | FileCheck %s

!t = !graph.tensor<64 x f32>
!few = !graph.tensor<4 x f32>
!at = !graph.tensor<4 x i64>

// CHECK-LABEL: func @a_scatter_updates_in_place
// CHECK-NOT: plan.alloc
// CHECK: plan.launch {{.*}} fused ["scatter"]
// CHECK-NEXT: return %arg0
func.func @a_scatter_updates_in_place(%x: !t, %at: !at, %new: !few) -> (!t {graph.updates = 0}) {
  %y = graph.scatter set %new, %x[%at] : (!few, !t, !at) -> !t
  return %y : !t
}

// -----

!t = !graph.tensor<64 x f32>

// CHECK-LABEL: func @a_reversal_cannot
// CHECK: plan.alloc
// CHECK: plan.launch
// CHECK: plan.launch {{.*}}the launch would read what it writes
func.func @a_reversal_cannot(%x: !t) -> (!t {graph.updates = 0}) {
  %y = graph.view %x[63 - d0] : (!t) -> !t
  return %y : !t
}

// -----

!m = !graph.tensor<64 x 64 x f32>

// CHECK-LABEL: func @a_copy_does_not_wait_for_the_end
// CHECK: plan.launch {{.*}} fused ["contract"]
// CHECK: plan.launch {{.*}} fused ["copy"]
// CHECK: plan.launch {{.*}} fused ["contract"]
func.func @a_copy_does_not_wait_for_the_end(%w: !m, %x: !m) -> (!m {graph.updates = 0}, !m) {
  %new = graph.contract %w, %w : (!m, !m) -> !m
  %y = graph.contract %x, %x : (!m, !m) -> !m
  return %new, %y : !m, !m
}
