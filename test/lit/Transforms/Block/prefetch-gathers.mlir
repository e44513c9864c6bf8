// RUN: kernel-opt %s --choose-warps --select-dots --assign-layouts --stage-tiles \
// RUN:   --prefetch-gathers --split-input-file | FileCheck %s

!view = !tile.view<?x?xf32>
!tile = tensor<16x16xf32>
!ints = tensor<16x16xi64>

// CHECK-LABEL: @the_loop_carries_its_next_rows
// CHECK: %[[FIRST:.+]] = tile.gather
// CHECK: scf.for {{.*}}, %[[ROWS:.+]] = %[[FIRST]])
// CHECK: block.write %[[ROWS]]
// CHECK: %[[NEXT:.+]] = tile.gather
// CHECK-NEXT: %[[SUM:.+]] = block.dot
// CHECK-NEXT: scf.yield %[[SUM]], %[[NEXT]]
func.func @the_loop_carries_its_next_rows(
    %x: !view {tile.facts = #tile.facts<unit_dim = 1, distinct = true>},
    %out: !view, %zero: i64, %end: i64, %step: i64) {
  %w = arith.constant dense<1.0> : !tile
  %i = tile.iota 0 : !ints
  %rows = arith.muli %i, %i : !ints
  %j = tile.iota 1 : !ints
  %sum = scf.for %k = %zero to %end step %step iter_args(%acc = %w) -> !tile : i64 {
    %start = tile.splat %k : !ints
    %columns = arith.addi %start, %j : !ints
    %a = tile.gather %x[%rows, %columns] : !view -> !tile
    %next = tile.dot %a, %w, %acc : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  tile.store %sum, %out[%zero, %zero] along [0, 1] : !tile -> !view
  return
}
