// RUN: kernel-opt %s --convert-simt-to-simulator --split-input-file | FileCheck %s

// CHECK-LABEL: @buffers_pass_base_and_offset_apart
// CHECK-SAME:  (%[[PORT:[^:]*]]: !llvm.ptr, {{.*}}: !llvm.ptr, %[[THREAD:[^:]*]]: i32, %{{[^:]*}}: i32, %[[SHARED:[^:]*]]: i32,
// CHECK:       %[[BASE:.*]] = llvm.load
// CHECK-NOT:   llvm.store
// CHECK:       llvm.call {{.*}}, %[[BASE]], %[[THREAD]])
// CHECK-NEXT:  %[[VALUE:.*]] = llvm.load %[[PORT]] {{.*}} vector<8xf16>
// CHECK-NEXT:  llvm.store %[[VALUE]], %[[PORT]]
// CHECK:       llvm.call {{.*}}, %[[BASE]], %[[THREAD]])
// CHECK-NEXT:  llvm.store %[[SHARED]], %[[PORT]]
// CHECK:       llvm.call {{.*}}, %[[BASE]], %[[THREAD]])
func.func @buffers_pass_base_and_offset_apart(%base: i64) {
  %thread = simt.thread_id
  %shared = simt.shared_base
  %value = cdna.buffer_load %base[%thread] : vector<8xf16>
  cdna.buffer_store %value, %base[%thread] : vector<8xf16>
  cdna.buffer_copy %base[%thread] to %shared
  return
}

// -----

// CHECK-LABEL: @fences_are_calls_and_hints_are_not
// CHECK-COUNT-4: llvm.call
// CHECK-NEXT:  return
func.func @fences_are_calls_and_hints_are_not() {
  cdna.set_priority 1
  cdna.wait_copies
  cdna.release
  cdna.barrier
  cdna.acquire
  cdna.schedule_barrier
  return
}

// -----

// CHECK-LABEL: @lane_moves_return_their_value
// CHECK:       %[[CONTROL:.*]] = llvm.mlir.constant(320 : i64)
// CHECK:       %[[MIRRORED:.*]] = llvm.call {{.*}}, %[[CONTROL]],
// CHECK:       %[[PATTERN:.*]] = llvm.mlir.constant(16415 : i64)
// CHECK:       llvm.call {{.*}}, %[[PATTERN]], %[[MIRRORED]])
func.func @lane_moves_return_their_value() {
  %thread = simt.thread_id
  %mirrored = cdna.dpp %thread control 320
  %swapped = cdna.swizzle %mirrored pattern 16415
  return
}

// -----

// CHECK-LABEL: @operands_stay_in_the_port_until_another_call_or_block
// CHECK-COUNT-3: llvm.store
// CHECK:       llvm.call
// CHECK-NOT:   llvm.{{load|store}}
// CHECK:       llvm.call
// CHECK-NEXT:  llvm.load {{.*}} {alignment = 16 : i64} : {{.*}} vector<4xf64>
// CHECK:       llvm.call
// CHECK-COUNT-3: llvm.store
// CHECK:       scf.for
// CHECK-COUNT-3: llvm.store
func.func @operands_stay_in_the_port_until_another_call_or_block(%n: i64) {
  %x = arith.bitcast %n : i64 to f64
  %zero = arith.constant dense<0.0> : vector<4xf64>
  %a = cdna.mfma %x, %x, %zero : f64 -> vector<4xf64>
  %b = cdna.mfma %x, %x, %a : f64 -> vector<4xf64>
  cdna.barrier
  %c = cdna.mfma %x, %x, %b : f64 -> vector<4xf64>
  scf.for %i = %n to %n step %n : i64 {
    %d = cdna.mfma %x, %x, %c : f64 -> vector<4xf64>
  }
  return
}
