// RUN: kernel-opt %s --assign-stages --interleave-stages -o %t
// RUN: FileCheck %s --input-file=%t --check-prefix=FIRST
// RUN: FileCheck %s --input-file=%t --check-prefix=MIDDLE
// RUN: FileCheck %s --input-file=%t --check-prefix=LAST

// FIRST: first = "F0"
// FIRST: first = "F1"
// FIRST: first = "F2"
// FIRST: first = "B0"
// FIRST: first = "F3"
// FIRST: first = "B1"
// FIRST: first = "B2"
// FIRST: first = "B3"

// MIDDLE: middle = "F0"
// MIDDLE: middle = "F1"
// MIDDLE: middle = "B0"
// MIDDLE: middle = "F2"
// MIDDLE: middle = "B1"
// MIDDLE: middle = "F3"
// MIDDLE: middle = "B2"
// MIDDLE: middle = "B3"

// LAST: last = "F0"
// LAST: last = "B0"
// LAST: last = "F1"
// LAST: last = "B1"
// LAST: last = "F2"
// LAST: last = "B2"
// LAST: last = "F3"
// LAST: last = "B3"

!x = !graph.tensor<32 x 32 x f32>
func.func @one_forward_one_backward(%x: !x, %u: !x {coll.stage = #coll.stage<"pp" = 0>},
    %v: !x {coll.stage = #coll.stage<"pp" = 1>}, %w: !x {coll.stage = #coll.stage<"pp" = 2>})
    -> (!x, !x, !x, !x) attributes {coll.mesh = #coll.mesh<"pp" = 3>} {
  %x0 = coll.micro_batch %x number 0 : !x
  %a0 = graph.contract %x0, %u {first = "F0"} : (!x, !x) -> !x
  %b0 = graph.contract %a0, %v {middle = "F0"} : (!x, !x) -> !x
  %c0 = graph.contract %b0, %w {last = "F0"} : (!x, !x) -> !x
  %d0 = graph.contract %c0, %w {last = "B0"} : (!x, !x) -> !x
  %e0 = graph.contract %d0, %v {middle = "B0"} : (!x, !x) -> !x
  %f0 = graph.contract %e0, %u {first = "B0"} : (!x, !x) -> !x

  %x1 = coll.micro_batch %x number 1 : !x
  %a1 = graph.contract %x1, %u {first = "F1"} : (!x, !x) -> !x
  %b1 = graph.contract %a1, %v {middle = "F1"} : (!x, !x) -> !x
  %c1 = graph.contract %b1, %w {last = "F1"} : (!x, !x) -> !x
  %d1 = graph.contract %c1, %w {last = "B1"} : (!x, !x) -> !x
  %e1 = graph.contract %d1, %v {middle = "B1"} : (!x, !x) -> !x
  %f1 = graph.contract %e1, %u {first = "B1"} : (!x, !x) -> !x

  %x2 = coll.micro_batch %x number 2 : !x
  %a2 = graph.contract %x2, %u {first = "F2"} : (!x, !x) -> !x
  %b2 = graph.contract %a2, %v {middle = "F2"} : (!x, !x) -> !x
  %c2 = graph.contract %b2, %w {last = "F2"} : (!x, !x) -> !x
  %d2 = graph.contract %c2, %w {last = "B2"} : (!x, !x) -> !x
  %e2 = graph.contract %d2, %v {middle = "B2"} : (!x, !x) -> !x
  %f2 = graph.contract %e2, %u {first = "B2"} : (!x, !x) -> !x

  %x3 = coll.micro_batch %x number 3 : !x
  %a3 = graph.contract %x3, %u {first = "F3"} : (!x, !x) -> !x
  %b3 = graph.contract %a3, %v {middle = "F3"} : (!x, !x) -> !x
  %c3 = graph.contract %b3, %w {last = "F3"} : (!x, !x) -> !x
  %d3 = graph.contract %c3, %w {last = "B3"} : (!x, !x) -> !x
  %e3 = graph.contract %d3, %v {middle = "B3"} : (!x, !x) -> !x
  %f3 = graph.contract %e3, %u {first = "B3"} : (!x, !x) -> !x
  return %f0, %f1, %f2, %f3 : !x, !x, !x, !x
}
