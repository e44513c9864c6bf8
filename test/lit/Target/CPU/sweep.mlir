// RUN: kernel-opt %s --convert-tile-to-loops='lanes=8 registers=16' --split-input-file | FileCheck %s

!view = !tile.view<?xf32>
!tile = tensor<1024xf32>
#row = #tile.facts<unit_dim = 0>

// The views may overlap, so the usual loops remain for when they do.
// CHECK-LABEL: @update_of_two_tensors_is_one_loop
// CHECK: scf.if
// CHECK: scf.for
// CHECK-NOT: scf.for
// CHECK: %[[X:.+]] = llvm.load {{.+}} -> vector<8xf32>
// CHECK-NEXT: %[[Y:.+]] = math.sqrt %[[X]]
// CHECK-NOT: scf.for
// CHECK: llvm.store %[[Y]]
// CHECK-NOT: scf.for
// CHECK: llvm.store %[[Y]]
// CHECK: } else {
// CHECK: llvm.intr.masked.load
func.func @update_of_two_tensors_is_one_loop(%a: !view {tile.facts = #row}, %b: !view {tile.facts = #row}, %i: i64) {
  %x = tile.load %a[%i] along [0] : !view -> !tile
  %y = math.sqrt %x : !tile
  tile.store %y, %a[%i] along [0] : !tile -> !view
  tile.store %y, %b[%i] along [0] : !tile -> !view
  return
}

// -----

!view = !tile.view<?xf32>
!tile = tensor<1024xf32>
#row = #tile.facts<unit_dim = 0>

// The scalar may be one that the first store wrote.
// CHECK-LABEL: @scalar_load_stays_behind_a_store
// CHECK: llvm.intr.masked.store
// CHECK: llvm.load {{.+}} -> vector<1xf32>
func.func @scalar_load_stays_behind_a_store(%a: !view {tile.facts = #row}, %i: i64, %j: i64) {
  %x = tile.load %a[%i] along [0] : !view -> !tile
  tile.store %x, %a[%j] along [0] : !tile -> !view
  %s = tile.load %a[%j] along [] : !view -> f32
  %t = tile.splat %s : !tile
  tile.store %t, %a[%i] along [0] : !tile -> !view
  return
}
