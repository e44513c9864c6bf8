// RUN: kernel-opt %s --defer-work | FileCheck %s

#mesh = #coll.mesh<"tp" = 2>
!x = !graph.tensor<8 x 8 x f32>
!row = !graph.tensor<8 x f32>

// CHECK-LABEL: @weight_gradients_run_beside_the_sum
// CHECK-NEXT: %[[G:.+]] = graph.contract %arg0, %arg0
// CHECK-NEXT: graph.view
// CHECK-NEXT: graph.contract %[[G]], %arg1
// CHECK-NEXT: coll.all_reduce
// CHECK-NEXT: graph.contract %{{.+}}, %[[G]]
// CHECK-NEXT: coll.done
func.func @weight_gradients_run_beside_the_sum(%x: !x, %w: !x) -> (!x, !x)
    attributes {coll.mesh = #mesh} {
  %g = graph.contract %x, %x : (!x, !x) -> !x
  %t = graph.view %x[d1, d0] : (!x) -> !x
  %dw = graph.contract %t, %g : (!x, !x) -> !x
  %dx = graph.contract %g, %w : (!x, !x) -> !x
  %sum.p = coll.all_reduce (%dx) over ["tp"] : (!x) -> !coll.pending<!x>
  %sum = coll.done %sum.p : <!x>
  return %sum, %dw : !x, !x
}

// CHECK-LABEL: @an_earlier_sum_keeps_its_work
// CHECK-NEXT: coll.all_reduce
// CHECK-NEXT: graph.contract
// CHECK-NEXT: coll.done
// CHECK-NEXT: coll.all_reduce
func.func @an_earlier_sum_keeps_its_work(%x: !x) -> (!x, !x) attributes {coll.mesh = #mesh} {
  %first = coll.all_reduce (%x) over ["tp"] : (!x) -> !coll.pending<!x>
  %dw = graph.contract %x, %x : (!x, !x) -> !x
  %a = coll.done %first : <!x>
  %b.p = coll.all_reduce (%a) over ["tp"] : (!x) -> !coll.pending<!x>
  %b = coll.done %b.p : <!x>
  return %b, %dw : !x, !x
}

!wide = !graph.tensor<16 x 16 x f32>

// CHECK-LABEL: @a_small_sum_holds_no_large_tensor
// CHECK-COUNT-2: graph.contract
// CHECK-NEXT: coll.all_reduce
func.func @a_small_sum_holds_no_large_tensor(%x: !wide, %row: !row) -> (!row, !wide)
    attributes {coll.mesh = #mesh} {
  %g = graph.contract %x, %x : (!wide, !wide) -> !wide
  %dw = graph.contract %x, %g : (!wide, !wide) -> !wide
  %sum.p = coll.all_reduce (%row) over ["tp"] : (!row) -> !coll.pending<!row>
  %sum = coll.done %sum.p : <!row>
  return %sum, %dw : !row, !wide
}

// CHECK-LABEL: @work_stays_in_its_micro_batch
// CHECK-NEXT: graph.contract
// CHECK-NEXT: graph.after
// CHECK-NEXT: coll.all_reduce
func.func @work_stays_in_its_micro_batch(%x: !x) -> (!x, !x) attributes {coll.mesh = #mesh} {
  %dw = graph.contract %x, %x : (!x, !x) -> !x
  %next = graph.after %x() : (!x) -> !x
  %sum.p = coll.all_reduce (%next) over ["tp"] : (!x) -> !coll.pending<!x>
  %sum = coll.done %sum.p : <!x>
  return %sum, %dw : !x, !x
}
