// RUN: kernel-opt %s --schedule-collectives | FileCheck %s

#mesh = #coll.mesh<"dp" = 2>
!x = !graph.tensor<8 x 8 x f32>

// CHECK-LABEL: @two_fetches_ahead
// CHECK-NEXT: coll.transfer(%arg1)
// CHECK-NEXT: coll.transfer(%arg2)
// CHECK-NEXT: coll.done
// CHECK-NEXT: coll.transfer(%arg3)
// CHECK-NEXT: graph.contract
// CHECK-NEXT: coll.done
// CHECK-NEXT: coll.transfer(%arg4)
// CHECK-NEXT: graph.contract
func.func @two_fetches_ahead(%x: !x, %a: !x, %b: !x, %c: !x, %d: !x) -> !x {
  %w0.p = coll.transfer (%a) over [] from "host" to "device" : (!x) -> !coll.pending<!x>
  %w0 = coll.done %w0.p : <!x>
  %0 = graph.contract %x, %w0 : (!x, !x) -> !x
  %w1.p = coll.transfer (%b) over [] from "host" to "device" : (!x) -> !coll.pending<!x>
  %w1 = coll.done %w1.p : <!x>
  %1 = graph.contract %0, %w1 : (!x, !x) -> !x
  %w2.p = coll.transfer (%c) over [] from "host" to "device" : (!x) -> !coll.pending<!x>
  %w2 = coll.done %w2.p : <!x>
  %2 = graph.contract %1, %w2 : (!x, !x) -> !x
  %w3.p = coll.transfer (%d) over [] from "host" to "device" : (!x) -> !coll.pending<!x>
  %w3 = coll.done %w3.p : <!x>
  %3 = graph.contract %2, %w3 : (!x, !x) -> !x
  return %3 : !x
}

// CHECK-LABEL: @the_oldest_sum_is_waited_for
// CHECK: %[[OLDEST:.+]] = coll.all_reduce
// CHECK-NOT: coll.done
// CHECK: coll.all_reduce
// CHECK-NOT: coll.done
// CHECK: coll.all_reduce
// CHECK-NEXT: coll.done %[[OLDEST]]
// CHECK-NEXT: graph.contract
// CHECK-COUNT-2: coll.done
func.func @the_oldest_sum_is_waited_for(%x: !x) -> (!x, !x, !x, !x)
    attributes {coll.mesh = #mesh} {
  %0 = graph.contract %x, %x : (!x, !x) -> !x
  %a.p = coll.all_reduce (%0) over ["dp"] : (!x) -> !coll.pending<!x>
  %a = coll.done %a.p : <!x>
  %1 = graph.contract %0, %x : (!x, !x) -> !x
  %b.p = coll.all_reduce (%1) over ["dp"] : (!x) -> !coll.pending<!x>
  %b = coll.done %b.p : <!x>
  %2 = graph.contract %1, %x : (!x, !x) -> !x
  %c.p = coll.all_reduce (%2) over ["dp"] : (!x) -> !coll.pending<!x>
  %c = coll.done %c.p : <!x>
  %3 = graph.contract %2, %x : (!x, !x) -> !x
  return %a, %b, %c, %3 : !x, !x, !x, !x
}

// CHECK-LABEL: @a_window_of_later_work_fills_a_wait
// CHECK-NEXT: coll.all_reduce
// CHECK-NEXT: graph.contract %arg1, %arg1
// CHECK-NEXT: graph.contract %{{.+}}, %arg1
// CHECK-NEXT: coll.done
func.func @a_window_of_later_work_fills_a_wait(%x: !x, %y: !x) -> !x
    attributes {coll.mesh = #mesh} {
  %sum.p = coll.all_reduce (%x) over ["dp"] : (!x) -> !coll.pending<!x>
  %sum = coll.done %sum.p : <!x>
  %0 = graph.contract %sum, %x : (!x, !x) -> !x
  %1 = graph.contract %y, %y : (!x, !x) -> !x
  %2 = graph.contract %1, %y : (!x, !x) -> !x
  %3 = graph.contract %2, %y : (!x, !x) -> !x
  %4 = graph.contract %0, %3 : (!x, !x) -> !x
  return %4 : !x
}

// CHECK-LABEL: @no_work_overtakes_a_send
// CHECK-NEXT: coll.receive
// CHECK-NEXT: coll.done
// CHECK-NEXT: graph.contract
// CHECK-NEXT: coll.send
// CHECK-NEXT: graph.contract %arg0, %arg0
// CHECK-NEXT: coll.done
func.func @no_work_overtakes_a_send(%x: !x) -> !x attributes {coll.mesh = #mesh} {
  %got.p = coll.receive () over ["dp"] from 0 : () -> !coll.pending<!x>
  %got = coll.done %got.p : <!x>
  %0 = graph.contract %got, %x : (!x, !x) -> !x
  %sent = coll.send (%0) over ["dp"] to 0 : (!x) -> !coll.pending<>
  coll.done %sent : <>
  %1 = graph.contract %x, %x : (!x, !x) -> !x
  return %1 : !x
}

// CHECK-LABEL: @blocking
// CHECK-NEXT: coll.all_reduce
// CHECK-NEXT: coll.done
func.func @blocking(%x: !x) -> (!x, !x) attributes {coll.mesh = #mesh, coll.blocking} {
  %pending = coll.all_reduce (%x) over ["dp"] : (!x) -> !coll.pending<!x>
  %0 = graph.contract %x, %x : (!x, !x) -> !x
  %sum = coll.done %pending : <!x>
  return %0, %sum : !x, !x
}
