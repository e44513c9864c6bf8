// RUN: kernel-opt %s --split-input-file --fuse=target=sm_90 | FileCheck %s
// RUN: kernel-opt %s --split-input-file --fuse=merges=false | FileCheck %s --check-prefix=APART

!rows = !graph.tensor<4096 x 512 x f32>

// CHECK-LABEL: func @a_known_row_stays_in_registers
// CHECK: plan.launch {{.*}} fused ["reduce max", "sub"]
// CHECK-NOT: plan.launch
// CHECK: attributes {tile.exact}
// CHECK: tile.load {{.*}} -> tensor<4x512xf32>
// CHECK-NOT: {{tile.load|scf.for}}
// CHECK: tile.store
// APART-LABEL: func @a_known_row_stays_in_registers
// APART: fused ["reduce max"]
// APART: fused ["sub"]
func.func @a_known_row_stays_in_registers(%x: !rows) -> !rows {
  %top = graph.reduce max %x along [1] : (!rows) -> !graph.tensor<4096 x f32>
  %tops = graph.view %top[d0] : (!graph.tensor<4096 x f32>) -> !rows
  %y = graph.map "sub" (%x, %tops) : (!rows, !rows) -> !rows {
  ^bb0(%a: f32, %b: f32):
    %c = arith.subf %a, %b : f32
    graph.yield %c : f32
  }
  return %y : !rows
}

// -----

!rows = !graph.tensor<8192 x 768 x f32>
!sums = !graph.tensor<768 x f32>

// CHECK-LABEL: func @siblings_with_few_blocks_are_split_together
// CHECK: plan.launch {{.*}} grid [12, 32, 1]{{.*}} fused ["reduce add", "reduce min"]
// CHECK: plan.launch {{.*}} unfused ["it combines the 32 parts
// CHECK-NOT: plan.launch
func.func @siblings_with_few_blocks_are_split_together(%x: !rows) -> (!sums, !sums) {
  %sum = graph.reduce add %x along [0] : (!rows) -> !sums
  %min = graph.reduce min %x along [0] : (!rows) -> !sums
  return %sum, %min : !sums, !sums
}

// -----

!halves = !graph.tensor<4096 x 4096 x bf16>
!sums = !graph.tensor<4096 x 4096 x f32>

// CHECK-LABEL: func @a_product_is_rounded_before_it_is_stored
// CHECK-NOT: f32
// CHECK: plan.launch {{.*}} fused ["contract", "round"]
// CHECK: scf.for
// CHECK: tile.dot {{.*}} : tensor<128x64xbf16>, tensor<64x256xbf16> -> tensor<128x256xf32>
// CHECK: arith.truncf
// CHECK-NEXT: tile.store
func.func @a_product_is_rounded_before_it_is_stored(%a: !halves, %b: !halves) -> !halves {
  %c = graph.contract %a, %b : (!halves, !halves) -> !sums
  %d = graph.map "round" (%c) : (!sums) -> !halves {
  ^bb0(%sum: f32):
    %half = arith.truncf %sum : f32 to bf16
    graph.yield %half : bf16
  }
  return %d : !halves
}
