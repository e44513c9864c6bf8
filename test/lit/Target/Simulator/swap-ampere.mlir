// RUN: kernel-opt %s --convert-simt-to-simulator --split-input-file | FileCheck %s

// CHECK-LABEL: @a_copy_passes_its_condition_in_the_port
// CHECK-SAME:  (%[[PORT:[^:]*]]: !llvm.ptr, %[[CALL:[^:]*]]: !llvm.ptr,
// CHECK:       %[[SOURCE:.*]] = llvm.load
// CHECK:       %[[ADDRESS:.*]] = arith.trunci
// CHECK:       %[[READS:.*]] = arith.trunci
// CHECK:       llvm.store %[[READS]], %[[PORT]]
// CHECK:       llvm.call %[[CALL]](%[[PORT]], %{{.*}}, %[[SOURCE]], %[[ADDRESS]])
// CHECK:       llvm.call
// CHECK:       %[[PENDING:.*]] = llvm.mlir.constant(2 : i32)
// CHECK:       llvm.call {{.*}}, %[[PENDING]])
// CHECK-NEXT:  return
func.func @a_copy_passes_its_condition_in_the_port(%source: i64) {
  %address = arith.trunci %source : i64 to i32
  %reads = arith.trunci %source : i64 to i1
  ampere.async_copy %source if %reads to %address
  ampere.async_commit
  ampere.async_wait 2
  return
}

// -----

// CHECK-LABEL: @a_product_passes_only_what_the_port_lacks
// CHECK:       llvm.call
// CHECK:       %[[LOW:.*]] = llvm.load
// CHECK:       %[[HIGH:.*]] = llvm.load
// CHECK-COUNT-10: llvm.store
// CHECK:       llvm.call
// A stays, and so do the sums.
// CHECK-NOT:   llvm.{{load|store}}
// CHECK:       llvm.store %[[HIGH]]
// CHECK-NEXT:  llvm.store %[[LOW]]
// CHECK-NOT:   llvm.{{load|store}}
// CHECK:       llvm.call
// CHECK-NEXT:  %[[USED:.*]] = llvm.load
// CHECK-NEXT:  arith.negf %[[USED]]
func.func @a_product_passes_only_what_the_port_lacks() {
  %a = simt.thread_id
  %z = arith.constant 0.0 : f32
  %b:2 = ampere.load_matrix %a transpose -> i32, i32
  %c:4 = ampere.mma f16 [%a, %a, %a, %a], [%b#0, %b#1] acc %z, %z, %z, %z : f32, f32, f32, f32
  %d:4 = ampere.mma f16 [%a, %a, %a, %a], [%b#1, %b#0] acc %c#0, %c#1, %c#2, %c#3 : f32, f32, f32, f32
  %negated = arith.negf %d#3 : f32
  return
}
