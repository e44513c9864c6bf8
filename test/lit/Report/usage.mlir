// Registers are those of the code object, and occupancy is what LLVM expects.
// DEFINE: %{chip} =
// DEFINE: %{compare} = kernel-opt %s --target=%{chip} --emit=llvm | llc -mcpu=%{chip} | grep Occupancy > %t && \
// DEFINE:   kernel-opt %s --target=%{chip} --emit=binary | llvm-readelf --notes - >> %t && \
// DEFINE:   kernel-opt %s --target=%{chip} --report >> %t && FileCheck %s < %t
// REDEFINE: %{chip} = gfx90a
// RUN: %{compare}
// REDEFINE: %{chip} = gfx950
// RUN: %{compare}

// CHECK: Occupancy: [[#WAVES:]]
// CHECK: .sgpr_count: [[#SGPRS:]]
// CHECK: .vgpr_count: [[#VGPRS:]]
// CHECK: threads per block: 256 (4 waves of 64)
// CHECK: registers per thread: [[#VGPRS]], with 0 bytes spilled
// CHECK-NEXT: scalar registers per wave: [[#SGPRS]], with {{[0-9]+}} spilled to lanes
// CHECK: occupancy: [[#WAVES]] block{{s?}} on a compute unit, [[#mul(WAVES, 4)]] of 32 waves, limited by registers

// The tool looks for ptxas beside itself, so this runs a copy.
// RUN: mkdir -p %t.bin && cp %build/bin/kernel-opt %t.bin
// DEFINE: %{alone} = env PATH=%t.bin CUDA_HOME=%t.bin %t.bin/kernel-opt
// RUN: %{alone} %s --target=gfx942 | FileCheck %s --check-prefix=HOLDS
// HOLDS: .vgpr_spill_count: 0
// RUN: sed 's/warps = 4/warps = 2/' %s | %{alone} --target=gfx942 --report | FileCheck %s --check-prefix=AGPRS
// AGPRS: registers per thread: {{[0-9]+}} ({{[0-9]+}} are AGPRs), with 0 bytes spilled
// RUN: sed 's/warps = 4/warps = 1/' %s | not %{alone} --target=sim:gfx942 2>&1 | FileCheck %s --check-prefix=SPILLS
// SPILLS: error: the kernel requires no_spills, but gets spills: {{[1-9][0-9]*}} bytes in each thread
// SPILLS-NEXT: why: this 32768 float32 tile takes 512 registers of each thread
// SPILLS-NEXT: fix: use smaller tiles, or options(warps=2)

module attributes {tile.version = 1} {
  func.func @shift(%v: !tile.view<?xf32> {tile.facts = #tile.facts<unit_dim = 0, aligned = true, whole = true, small = true>}) attributes {tile.require = ["no_spills"], tile.warps = 4} {
    %from = arith.constant 0 : i64
    %to = arith.constant 4 : i64
    %t = tile.load %v[%from] along [0] : !tile.view<?xf32> -> tensor<32768xf32>
    tile.store %t, %v[%to] along [0] : tensor<32768xf32> -> !tile.view<?xf32>
    return
  }
}
