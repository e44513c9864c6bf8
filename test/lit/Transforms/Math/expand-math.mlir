// The values are held by test/python/language/test_math.py. This holds what the
// expansions may be made of.

// RUN: kernel-opt %s --expand-math | FileCheck %s --check-prefixes=CHECK,PLAIN \
// RUN:   --implicit-check-not='math.{{exp|log|rsqrt|tanh|erf|sin|cos|pow}}' \
// RUN:   --implicit-check-not='{{arith.remf|arith.fpto|fastmath|scf\.|call}}'
// RUN: kernel-opt %s --expand-math=native-exp2 | FileCheck %s --check-prefixes=CHECK,NATIVE

// CHECK-LABEL: @f32_exp2_may_be_an_instruction
// PLAIN:         math.fma
// NATIVE-NEXT:   %[[Y:.*]] = math.exp2 %arg0 : f32
// NATIVE-NEXT:   return %[[Y]]
func.func @f32_exp2_may_be_an_instruction(%x: f32) -> f32 {
  %y = math.exp2 %x : f32
  return %y : f32
}

// CHECK-LABEL: @f64_exp2_never_is
// NATIVE-NOT:    math.exp2
// CHECK:         return
func.func @f64_exp2_never_is(%x: f64) -> f64 {
  %y = math.exp2 %x : f64
  return %y : f64
}

// CHECK-LABEL: @exp_corrects_the_rounding_of_its_argument
// CHECK:         %[[T:.*]] = arith.mulf %arg0
// NATIVE:        %[[Y:.*]] = math.exp2 %[[T]]
// NATIVE:        %[[HEAD:.*]] = math.fma %[[T]], %{{.*}}, %arg0
// NATIVE:        %[[LOST:.*]] = math.fma %[[T]], %{{.*}}, %[[HEAD]]
// NATIVE:        math.fma %[[Y]], %[[LOST]], %[[Y]]
func.func @exp_corrects_the_rounding_of_its_argument(%x: f32) -> f32 {
  %y = math.exp %x : f32
  return %y : f32
}

// CHECK-LABEL: @f32_activations_do_not_divide
// CHECK-NOT:     arith.divf
// CHECK:         return
func.func @f32_activations_do_not_divide(%x: f32) -> (f32, f32, f32) {
  %tanh = math.tanh %x : f32
  %erf = math.erf %x : f32
  %log = math.log %x : f32
  return %tanh, %erf, %log : f32, f32, f32
}

// CHECK-LABEL: @rsqrt
// CHECK:         %[[ROOT:.*]] = math.sqrt %arg0
// CHECK:         arith.divf %{{.*}}, %[[ROOT]]
func.func @rsqrt(%x: f32) -> f32 {
  %y = math.rsqrt %x : f32
  return %y : f32
}

// CHECK-LABEL: @tiles_take_splat_constants
// CHECK:         arith.constant dense<{{.*}}> : tensor<3x5xf32>
func.func @tiles_take_splat_constants(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %0 = math.log2 %x : tensor<3x5xf32>
  %1 = math.sin %0 : tensor<3x5xf32>
  %2 = math.cos %1 : tensor<3x5xf32>
  %3 = math.powf %2, %x : tensor<3x5xf32>
  %4 = arith.remf %3, %x : tensor<3x5xf32>
  return %4 : tensor<3x5xf32>
}

// CHECK-LABEL: @so_do_vectors
// CHECK:         arith.constant dense<{{.*}}> : vector<4xf64>
func.func @so_do_vectors(%x: vector<4xf64>) -> vector<4xf64> {
  %0 = math.log %x : vector<4xf64>
  %1 = math.sin %0 : vector<4xf64>
  %2 = math.erf %1 : vector<4xf64>
  %3 = math.powf %2, %x : vector<4xf64>
  %4 = arith.remf %3, %x : vector<4xf64>
  return %4 : vector<4xf64>
}
