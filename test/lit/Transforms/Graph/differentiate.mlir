// RUN: kernel-opt %s --verify-graph --differentiate --simplify-graph --verify-graph \
// RUN:   --split-input-file | FileCheck %s --implicit-check-not=graph.variable \
// RUN:   --implicit-check-not=graph.gradient --implicit-check-not=graph.custom \
// RUN:   --implicit-check-not=graph.recompute

// These check what the gradients cost. test/python/graphs/test_graph_derivatives.py
// checks their values.

!x = !graph.tensor<8 x f32>

// CHECK-LABEL: @exp_keeps_its_result
// CHECK-NEXT: %[[Y:.+]] = graph.map "exp"
// CHECK: %[[DX:.+]] = graph.map "exp_grad"(%[[Y]], %arg1)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: graph.yield
// CHECK: %[[ZERO:.+]] = graph.map "constant"
// CHECK: return %[[DX]], %[[ZERO]]
module attributes {graph.version = 1} {
  func.func @exp_keeps_its_result(%x: !x, %g: !x) -> (!x, !x) {
    %v = graph.variable %x : !x
    %other = graph.variable %x : !x
    %y = graph.map "exp" (%v) : (!x) -> !x {
    ^bb0(%a: f32):
      %b = math.exp %a : f32
      graph.yield %b : f32
    }
    %d:2 = graph.gradient (%y) with (%g) by (%v, %other) : (!x, !x, !x, !x) -> (!x, !x)
    return %d#0, %d#1 : !x, !x
  }
}

// -----

!a = !graph.tensor<2 x 4 x bf16>
!b = !graph.tensor<4 x 8 x bf16>
!sums = !graph.tensor<2 x 8 x f32>
!c = !graph.tensor<2 x 8 x bf16>

// CHECK-LABEL: @halves_multiply_as_halves
// CHECK-NEXT: %[[BT:.+]] = graph.view %arg1[d1, d0]
// CHECK-NEXT: graph.contract %arg2, %[[BT]]
// CHECK-NOT: graph.contract
module attributes {graph.version = 1} {
  func.func @halves_multiply_as_halves(%a: !a, %b: !b, %g: !c) -> !a {
    %v = graph.variable %a : !a
    %sums = graph.contract %v, %b : (!a, !b) -> !sums
    %c = graph.map "round" (%sums) : (!sums) -> !c {
    ^bb0(%s: f32):
      %r = arith.truncf %s : f32 to bf16
      graph.yield %r : bf16
    }
    %d = graph.gradient (%c) with (%g) by (%v) : (!c, !c, !a) -> !a
    return %d : !a
  }
}

// -----

!x = !graph.tensor<8 x f16>

// CHECK-LABEL: @halves_are_summed_in_f32
// CHECK: graph.map "add"(%arg0, %arg1) {{.+}} -> !graph.tensor<8 x f32>
// CHECK: graph.map "add"(%{{.+}}, %arg2) {{.+}} -> !graph.tensor<8 x f32>
// CHECK: arith.truncf
module attributes {graph.version = 1} {
  func.func @halves_are_summed_in_f32(%a: !x, %b: !x, %c: !x) -> !x {
    %v = graph.variable %a : !x
    %d = graph.gradient (%v, %v, %v) with (%a, %b, %c) by (%v) : (!x, !x, !x, !x, !x, !x, !x) -> !x
    return %d : !x
  }
}

// -----

!x = !graph.tensor<s0 x 8 x f32>
!t = !graph.tensor<5 x 3 x s0 x f32>
!odd = !graph.tensor<s0 x 4 x f32>
!windows = !graph.tensor<s0 x 6 x 3 x f32>

// CHECK-LABEL: @only_windows_need_a_scatter
// CHECK-NEXT: %[[SUM:.+]] = graph.reduce add %arg1 along [0]
// CHECK-NEXT: %[[T:.+]] = graph.view %[[SUM]][-d1 + 2, d0]
// CHECK-NEXT: graph.pad %[[T]] at [0, 4]
// CHECK-NOT: graph.scatter
// CHECK: %[[SPREAD:.+]] = graph.gather %arg2
// CHECK-NEXT: graph.pad %[[SPREAD]] at [0, 1]
// CHECK: graph.index [d1 + d2]
// CHECK: graph.scatter add %arg3, {{.+}} {ordered}
module attributes {graph.version = 1} {
  func.func @only_windows_need_a_scatter(%x: !x, %g: !t, %h: !odd, %k: !windows) -> (!x, !x, !x)
      attributes {graph.symbols = array<i64: 3>} {
    %v = graph.variable %x : !x
    %t = graph.view %v[d2, 6 - d1] : (!x) -> !t
    %0 = graph.gradient (%t) with (%g) by (%v) : (!t, !t, !x) -> !x
    %odd = graph.view %v[d0, 2 * d1 + 1] : (!x) -> !odd
    %1 = graph.gradient (%odd) with (%h) by (%v) : (!odd, !odd, !x) -> !x
    %w = graph.view %v[d0, d1 + d2] : (!x) -> !windows
    %2 = graph.gradient (%w) with (%k) by (%v) {ordered} : (!windows, !windows, !x) -> !x
    return %0, %1, %2 : !x, !x, !x
  }
}

// -----

!x = !graph.tensor<8 x f32>
!part = !graph.tensor<2 x f32>
!at = !graph.tensor<2 x i64>

// CHECK-LABEL: @setting_a_slice_needs_no_winner
// CHECK-NEXT: %[[D:.+]] = graph.view %arg1[3 * d0 + 1]
// CHECK-NEXT: return %[[D]]
module attributes {graph.version = 1} {
  func.func @setting_a_slice_needs_no_winner(%p: !part, %x: !x) -> !part {
    %v = graph.variable %p : !part
    %at = graph.index [3 * d0 + 1] : !at
    %y = graph.scatter set %v, %x[%at] : (!part, !x, !at) -> !x
    %d = graph.gradient (%y) with (%x) by (%v) : (!x, !x, !part) -> !part
    return %d : !part
  }
}

// -----

!x = !graph.tensor<8 x f32>

// The rule holds a gradient itself.
// CHECK-LABEL: @a_custom_rule_stands_in_for_a_call
// CHECK-NEXT: %[[Y:.+]] = graph.call
// CHECK-NEXT: %[[D:.+]] = graph.pad %arg1 at [-1]
// CHECK-NEXT: return %[[Y]], %[[D]]
module attributes {graph.version = 1} {
  func.func @a_custom_rule_stands_in_for_a_call(%x: !x, %g: !x) -> (!x, !x) {
    %v = graph.variable %x : !x
    %raw = graph.call @kernel grid [1, 1, 1] (%v) parameters [0] writes [0] : (!x) -> !x
    %y = graph.custom (%raw) of (%v) : (!x, !x) -> !x {
    ^bb0(%dy: !x):
      %w = graph.variable %v : !x
      %moved = graph.pad %w at [1] : (!x) -> !x
      %dw = graph.gradient (%moved) with (%dy) by (%w) : (!x, !x, !x) -> !x
      graph.yield %dw : !x
    }
    %stopped = graph.custom (%raw) of () : (!x) -> !x {
    ^bb0(%dy: !x):
      graph.yield
    }
    %d = graph.gradient (%y, %stopped) with (%g, %g) by (%v) : (!x, !x, !x, !x, !x) -> !x
    return %y, %d : !x, !x
  }
  module @kernel attributes {tile.version = 1} {
    func.func @kernel(%x: !tile.view<?xf32>) { return }
  }
}

// -----

!x = !graph.tensor<8 x f32>

// CHECK-LABEL: @recomputed_values_wait_for_the_cotangent
// CHECK-NEXT: %[[Y:.+]] = graph.map "exp"(%arg0)
// CHECK: %[[X:.+]] = graph.after %arg0(%arg1)
// CHECK-NEXT: %[[AGAIN:.+]] = graph.map "exp"(%[[X]])
// CHECK: %[[D:.+]] = graph.map "exp_grad"(%[[AGAIN]], %arg1)
// CHECK: return %[[Y]], %[[D]]
module attributes {graph.version = 1} {
  func.func @recomputed_values_wait_for_the_cotangent(%x: !x, %g: !x) -> (!x, !x) {
    %v = graph.variable %x : !x
    %y = graph.recompute : () -> !x {
      %e = graph.map "exp" (%v) : (!x) -> !x {
      ^bb0(%a: f32):
        %b = math.exp %a : f32
        graph.yield %b : f32
      }
      graph.yield %e : !x
    }
    %d = graph.gradient (%y) with (%g) by (%v) : (!x, !x, !x) -> !x
    return %y, %d : !x, !x
  }
}
