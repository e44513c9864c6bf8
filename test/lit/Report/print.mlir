// RUN: kernel-opt %s --target=sm_80 --report | FileCheck %s --check-prefixes=CHECK,AMPERE --implicit-check-not='{{TMA|wgmma|times}}'
// RUN: kernel-opt %s --target=gfx942 --report | FileCheck %s --check-prefixes=CHECK,AMD,CDNA3 --implicit-check-not='{{TMA|wgmma|times|ptxas}}'
// RUN: kernel-opt %s --target=gfx950 --report | FileCheck %s --check-prefixes=CHECK,AMD,CDNA4 --implicit-check-not='{{TMA|wgmma|times|ptxas}}'

#facts = #tile.facts<unit_dim = 1, aligned = true, whole = true, small = true, distinct = true>
!matrix = !tile.view<?x?xf16>

// AMPERE: threads per block: 256 (8 warps of 32)
// AMD: threads per block: 512 (8 waves of 64)
module attributes {tile.version = 1} {
  func.func @matmul(%a: !matrix {tile.name = "a", tile.facts = #facts},
                    %b: !matrix {tile.name = "b", tile.facts = #facts},
                    %c: !matrix {tile.name = "c", tile.facts = #facts}) attributes {tile.warps = 8} {
    %zero = arith.constant 0 : i64
    %step = arith.constant 64 : i64
    %depth = tile.dim %a, 1 : !matrix
    %zeros = arith.constant dense<0.0> : tensor<128x128xf32>
    // AMD: :[[@LINE+2]]: %sum = scf.for
    // AMD-NEXT: two groups of 4 waves take turns at the matrix cores
    %sum = scf.for %k = %zero to %depth step %step iter_args(%acc = %zeros) -> tensor<128x128xf32> : i64 {
      // CHECK: :[[@LINE+4]]: %lhs = tile.load
      // AMPERE-NEXT: load a, 128x64 float16: cp.async, 3 stages
      // CDNA3-NEXT: load a, 128x64 float16: 16-byte vectors by buffer_load, an iteration ahead through registers, 1 stage
      // CDNA4-NEXT: load a, 128x64 float16: buffer_load straight into LDS, 2 stages
      %lhs = tile.load %a[%zero, %k] along [0, 1] : !matrix -> tensor<128x64xf16>
      // CHECK: :[[@LINE+4]]: %rhs = tile.load
      // AMPERE-NEXT: load b, 64x128 float16: cp.async, 3 stages
      // AMD-NEXT: load b, 64x128 float16: {{.*}} an iteration ahead through registers
      // AMD-NEXT: why: threads transpose it
      %rhs = tile.load %b[%k, %zero] along [0, 1] : !matrix -> tensor<64x128xf16>
      // CHECK: :[[@LINE+4]]: %next = tile.dot
      // AMPERE-NEXT: 64 x mma.sync.f16 m16n8k16, 24 x ldmatrix
      // CDNA3-NEXT: 32 x v_mfma_f32_16x16x16_f16, 12 reads of shared memory
      // CDNA4-NEXT: 16 x v_mfma_f32_16x16x32_f16, 12 reads of shared memory
      %next = tile.dot %lhs, %rhs, %acc : tensor<128x64xf16>, tensor<64x128xf16> -> tensor<128x128xf32>
      scf.yield %next : tensor<128x128xf32>
    }
    %halves = arith.truncf %sum : tensor<128x128xf32> to tensor<128x128xf16>
    // AMPERE: store c, {{.*}}: 16-byte vectors{{$}}
    // AMD: store c, {{.*}} vectors by buffer_store
    tile.store %halves, %c[%zero, %zero] along [0, 1] : tensor<128x128xf16> -> !matrix
    return
  }
}
// AMPERE: against an A100
// CDNA3: against an MI300X
// CDNA4: against an MI355X
