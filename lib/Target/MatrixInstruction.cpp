//===- MatrixInstruction.cpp - The tensor cores' instructions -------------===//

#include "heddle/Target/MatrixInstruction.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace heddle;
using layout::BitMatrix;
using layout::Layout;
using layout::Space;
using Step = MatrixInstruction::Step;
using Holding = MatrixInstruction::Holding;
using enum Factor;

//===----------------------------------------------------------------------===//
// The tables
//===----------------------------------------------------------------------===//

// clang-format off
template <Step... Steps> constexpr Step kSteps[] = {Steps...};
constexpr Step down(unsigned rows) { return {rows, 0}; }
constexpr Step right(unsigned columns) { return {0, columns}; }

// In each of these, N neighbours share a register, or make up a lane's operand.
template <unsigned N> constexpr ArrayRef<Step> kMmaRows =
    kSteps<right(N), right(2 * N), down(1), down(2), down(4)>;
template <unsigned N> constexpr ArrayRef<Step> kMmaColumns =
    kSteps<down(N), down(2 * N), right(1), right(2), right(4)>;

constexpr Holding kMmaAcc   = {kSteps<right(1), down(8)>,                      kMmaRows<2>};
constexpr Holding kMmaLhs32 = {kSteps<down(8), right(4)>,                      kMmaRows<1>};
constexpr Holding kMmaLhs16 = {kSteps<right(1), down(8), right(8)>,            kMmaRows<2>};
constexpr Holding kMmaLhs8  = {kSteps<right(1), right(2), down(8), right(16)>, kMmaRows<4>};
constexpr Holding kMmaRhs32 = {kSteps<down(4)>,                                kMmaColumns<1>};
constexpr Holding kMmaRhs16 = {kSteps<down(1), down(8)>,                       kMmaColumns<2>};
constexpr Holding kMmaRhs8  = {kSteps<down(1), down(2), down(16)>,             kMmaColumns<4>};

// NVIDIA's FP8 instructions keep 13 bits of a sum's fraction.
constexpr bool isFp8(Factor factor) { return factor >= E4M3; }

template <unsigned Depth>
constexpr MatrixInstruction wgmma(StringRef name, Factor lhs, Factor rhs) {
  unsigned columnStep = lhs == S8 || lhs == U8 ? 16 : 8;
  return {name, lhs, rhs, 64, Depth, columnStep, 256, Depth == 16, 0, kMmaAcc, {}, {},
          kSteps<down(16), down(32)>, isFp8(lhs)};
}
constexpr MatrixInstruction kWgmma[] = {
    wgmma<16>("wgmma.f16",       F16,  F16),
    wgmma<16>("wgmma.bf16",      BF16, BF16),
    wgmma<8> ("wgmma.tf32",      TF32, TF32),
    wgmma<32>("wgmma.s8",        S8,   S8),
    wgmma<32>("wgmma.u8",        U8,   U8),
    wgmma<32>("wgmma.s8.u8",     S8,   U8),
    wgmma<32>("wgmma.u8.s8",     U8,   S8),
    wgmma<32>("wgmma.e4m3",      E4M3, E4M3),
    wgmma<32>("wgmma.e5m2",      E5M2, E5M2),
    wgmma<32>("wgmma.e4m3.e5m2", E4M3, E5M2),
    wgmma<32>("wgmma.e5m2.e4m3", E5M2, E4M3),
};

template <unsigned Depth>
constexpr MatrixInstruction mma(StringRef name, Factor lhs, Factor rhs) {
  return {name, lhs, rhs, 16, Depth, 8, 8, Depth == 16, 0, kMmaAcc,
          Depth == 8 ? kMmaLhs32 : Depth == 16 ? kMmaLhs16 : kMmaLhs8,
          Depth == 8 ? kMmaRhs32 : Depth == 16 ? kMmaRhs16 : kMmaRhs8, {}, isFp8(lhs)};
}
// Only sm_89 has the last four.
constexpr MatrixInstruction kMma[] = {
    mma<16>("mma.f16",       F16,  F16),
    mma<16>("mma.bf16",      BF16, BF16),
    mma<8> ("mma.tf32",      TF32, TF32),
    mma<32>("mma.s8",        S8,   S8),
    mma<32>("mma.u8",        U8,   U8),
    mma<32>("mma.s8.u8",     S8,   U8),
    mma<32>("mma.u8.s8",     U8,   S8),
    mma<32>("mma.e4m3",      E4M3, E4M3),
    mma<32>("mma.e5m2",      E5M2, E5M2),
    mma<32>("mma.e4m3.e5m2", E4M3, E5M2),
    mma<32>("mma.e5m2.e4m3", E5M2, E4M3),
};

// An MFMA computes the transposed product here: its A is the right operand. So
// a lane's accumulators lie along a row, as stores and further dots want them.
template <unsigned N> constexpr ArrayRef<Step> kMfmaRows =
    kSteps<down(1), down(2), down(4), down(8), right(N), right(2 * N)>;
template <unsigned N> constexpr ArrayRef<Step> kMfmaColumns =
    kSteps<right(1), right(2), right(4), right(8), down(N), down(2 * N)>;
template <unsigned N, Step (*Along)(unsigned)> constexpr ArrayRef<Step> kNeighbours =
    {kSteps<Along(1), Along(2), Along(4), Along(8)>, ConstantLog2<N>()};

template <unsigned Depth>
constexpr MatrixInstruction mfma(StringRef name, Factor factor, unsigned run,
                                 std::optional<Factor> rhsFactor = {}) {
  constexpr unsigned kOwn = Depth / 4;
  Holding acc = factor == F64 ? Holding{kSteps<right(4), right(8)>, kMfmaRows<1>}
                              : Holding{kSteps<right(1), right(2)>, kMfmaRows<4>};
  return {name, factor, rhsFactor.value_or(factor), 16, Depth, 16, 16, false, run, acc,
          {kNeighbours<kOwn, right>, kMfmaRows<kOwn>},
          {kNeighbours<kOwn, down>, kMfmaColumns<kOwn>}, {}};
}
// Without scales this is twice as fast as the other FP8 instructions. A lane
// holds two runs along K.
constexpr MatrixInstruction f8f6f4(StringRef name, Factor lhs, Factor rhs) {
  MatrixInstruction row = mfma<64>(name, lhs, 16, rhs);
  row.depth = 128;
  row.lhs.registers = kSteps<right(1), right(2), right(4), right(8), right(64)>;
  row.rhs.registers = kSteps<down(1), down(2), down(4), down(8), down(64)>;
  return row;
}
constexpr MatrixInstruction kCdna2[] = {
    mfma<16>("v_mfma_f32_16x16x16f16",     F16,  8),
    mfma<16>("v_mfma_f32_16x16x16bf16_1k", BF16, 8),
    mfma<4> ("v_mfma_f32_16x16x4f32",      F32,  4),
    mfma<4> ("v_mfma_f64_16x16x4f64",      F64,  2),
    mfma<16>("v_mfma_i32_16x16x16i8",      S8,   16),
};
constexpr MatrixInstruction kCdna3[] = {
    mfma<16>("v_mfma_f32_16x16x16_f16",     F16,      8),
    mfma<16>("v_mfma_f32_16x16x16_bf16",    BF16,     8),
    mfma<4> ("v_mfma_f32_16x16x4_f32",      F32,      4),
    mfma<4> ("v_mfma_f64_16x16x4_f64",      F64,      2),
    mfma<32>("v_mfma_i32_16x16x32_i8",      S8,       16),
    mfma<32>("v_mfma_f32_16x16x32_fp8_fp8", E4M3FNUZ, 16),
    mfma<32>("v_mfma_f32_16x16x32_bf8_bf8", E5M2FNUZ, 16),
    mfma<32>("v_mfma_f32_16x16x32_bf8_fp8", E4M3FNUZ, 16, E5M2FNUZ),
    mfma<32>("v_mfma_f32_16x16x32_fp8_bf8", E5M2FNUZ, 16, E4M3FNUZ),
};
// The same FP8 instructions read other formats here.
constexpr MatrixInstruction kCdna4[] = {
    mfma<32>("v_mfma_f32_16x16x32_f16",     F16,  8),
    mfma<32>("v_mfma_f32_16x16x32_bf16",    BF16, 8),
    mfma<64>("v_mfma_i32_16x16x64_i8",      S8,   16),
    f8f6f4  ("v_mfma_f32_16x16x128_f8f6f4 fp8_fp8", E4M3, E4M3),
    f8f6f4  ("v_mfma_f32_16x16x128_f8f6f4 bf8_bf8", E5M2, E5M2),
    f8f6f4  ("v_mfma_f32_16x16x128_f8f6f4 bf8_fp8", E4M3, E5M2),
    f8f6f4  ("v_mfma_f32_16x16x128_f8f6f4 fp8_bf8", E5M2, E4M3),
    mfma<16>("v_mfma_f32_16x16x16_f16",     F16,  8),
    mfma<16>("v_mfma_f32_16x16x16_bf16",    BF16, 8),
    mfma<4> ("v_mfma_f32_16x16x4_f32",      F32,  4),
    mfma<4> ("v_mfma_f64_16x16x4_f64",      F64,  2),
    mfma<32>("v_mfma_i32_16x16x32_i8",      S8,   16),
    mfma<32>("v_mfma_f32_16x16x32_fp8_fp8", E4M3, 16),
    mfma<32>("v_mfma_f32_16x16x32_bf8_bf8", E5M2, 16),
    mfma<32>("v_mfma_f32_16x16x32_bf8_fp8", E4M3, 16, E5M2),
    mfma<32>("v_mfma_f32_16x16x32_fp8_bf8", E5M2, 16, E4M3),
};

constexpr ArrayRef<MatrixInstruction>
    heddle::kHopperInstructions = kWgmma,
    heddle::kAmpereInstructions = {std::begin(kMma), std::end(kMma) - 4},
    heddle::kAdaInstructions = kMma,
    heddle::kCdna2Instructions = kCdna2,
    heddle::kCdna3Instructions = kCdna3,
    heddle::kCdna4Instructions = kCdna4;
// clang-format on

//===----------------------------------------------------------------------===//
// Accumulators
//===----------------------------------------------------------------------===//

Layout MatrixInstruction::getLayout(layout::Shape shape, unsigned blockWarps,
                                    Split split) const {
  // A group's columns start on a panel of the right operand.
  constexpr int64_t kMinGroupColumns = 64;
  constexpr int64_t kMinWarpColumns = 16;
  auto space = Space::around({std::max<int64_t>(shape[0], rows),
                              std::max<int64_t>(shape[1], columnStep)});
  // If two instructions interleave their columns, a lane holds a full vector of
  // 16-bit results, for a store or as the next dot's operand.
  unsigned spread = run == 8 && shape[1] % (2 * columnStep) == 0 ? 2 : 1;
  auto toMatrix = [&](ArrayRef<Step> steps) {
    BitMatrix matrix;
    for (auto [row, column] : steps)
      matrix.columns.push_back(space.point(0, row) |
                               space.point(1, column * spread));
    return matrix;
  };

  // Warps interleave, so that padding falls on whole registers.
  BitMatrix warpMap = toMatrix(warps);
  std::array<int64_t, 2> next{rows, kMinWarpColumns * spread};
  std::array<int64_t, 2> share{shape[0], shape[1]};
  int64_t groupColumns = space.extent(1);
  while (1U << warpMap.size() < blockWarps) {
    bool hasRows = next[0] < space.extent(0);
    bool hasColumns = split != Split::RowsOnly &&
                      (isOfOneWarp() ? next[1] < space.extent(1)
                                     : groupColumns > kMinGroupColumns);
    bool prefersColumns = split == Split::Square && share[1] > share[0];
    unsigned dim = hasColumns && (prefersColumns || !hasRows) ? 1 : 0;
    int64_t coordinate = std::exchange(next[dim], 2 * next[dim]);
    if (dim == 1 && !isOfOneWarp())
      coordinate = groupColumns /= 2;
    warpMap.columns.push_back(space.point(dim, coordinate));
    share[dim] /= 2;
  }
  return Layout::distributed(space, toMatrix(acc.lanes), warpMap);
}
