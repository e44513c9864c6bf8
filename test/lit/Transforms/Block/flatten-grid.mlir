// RUN: kernel-opt %s --choose-warps --select-dots --flatten-grid --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=tile.block_id --implicit-check-not=arith.minsi

// CHECK-LABEL: @last_axis_is_slowest
// CHECK: %[[PLANE:.+]] = arith.muli
// CHECK: %[[FLAT:.+]] = simt.block_id
// CHECK: %[[Z:.+]] = arith.divui %[[FLAT]], %[[PLANE]]
// CHECK: %[[WIDE:.+]] = arith.ext{{.}}i %[[Z]] : i32 to i64
// CHECK: tile.store %[[WIDE]]
func.func @last_axis_is_slowest(%v: !tile.view<i64>) {
  %z = tile.block_id 2
  tile.store %z, %v[] along [] : i64 -> !tile.view<i64>
  return
}

// -----

!view = !tile.view<?x?xf32>

// CHECK-LABEL: @matrix_product_walks_in_bands
// CHECK: arith.minsi %{{.+}}, %c16_i32
func.func @matrix_product_walks_in_bands(%v: !view, %k: i64) {
  %x = tile.block_id 0
  %y = tile.block_id 1
  %a = tile.load %v[%x, %k] along [0, 1] : !view -> tensor<8x8xf32>
  %b = tile.load %v[%k, %y] along [0, 1] : !view -> tensor<8x8xf32>
  return
}

// -----

!view = !tile.view<?x?xf32>

// CHECK-LABEL: @a_weight_that_a_table_chooses_walks_in_bands
// CHECK: arith.minsi %{{.+}}, %c16_i32
func.func @a_weight_that_a_table_chooses_walks_in_bands(
    %v: !view, %groups: !tile.view<?xi64>, %k: i64) {
  %x = tile.block_id 0
  %y = tile.block_id 1
  %group = tile.load %groups[%x] along [] : !tile.view<?xi64> -> i64
  %a = tile.load %v[%x, %k] along [0, 1] : !view -> tensor<8x8xf32>
  %b = tile.load %v[%group, %y] along [0, 1] : !view -> tensor<8x8xf32>
  return
}

// -----

!view = !tile.view<?x?xf32>

// CHECK-LABEL: @nothing_shared_no_bands
// CHECK: simt.block_id
func.func @nothing_shared_no_bands(%v: !view) {
  %x = tile.block_id 0
  %y = tile.block_id 1
  %a = tile.load %v[%x, %y] along [0, 1] : !view -> tensor<8x8xf32>
  return
}

// -----

// CHECK: heddle.persistent
// CHECK-NEXT: @persistent_blocks_walk_the_grid
// CHECK-DAG: %[[FIRST:.+]] = simt.block_id
// CHECK-DAG: %[[LAUNCHED:.+]] = simt.grid_size
// CHECK: scf.for unsigned %[[FLAT:.+]] = %[[FIRST]] to %{{.+}} step %[[LAUNCHED]]
// CHECK-NEXT: arith.divui %[[FLAT]]
// CHECK: tile.store
// CHECK-NEXT: }
func.func @persistent_blocks_walk_the_grid(%v: !tile.view<i64>) attributes {tile.persistent = true} {
  %z = tile.block_id 2
  tile.store %z, %v[] along [] : i64 -> !tile.view<i64>
  return
}
