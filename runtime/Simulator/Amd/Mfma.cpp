//===- Mfma.cpp - The matrix instructions of 16x16 results ----------------===//
//
// Lane l holds row l % 16 of A and column l % 16 of B, and of each the quarter
// l / 16 of K. It holds column l % 16 of the result too: rows 4 * (l / 16) + e
// in its elements e, or, for f64, rows l / 16 + 4 * e. At a depth of 128 a
// lane's K lies in two runs, alike in A and B, which no sum can tell from one.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Amd/Mfma.h"

#include "Simulator/Formats.h"
#include "Simulator/Products.h"

#include <algorithm>
#include <cmath>

using namespace heddle::sim;

namespace {
struct Shape {
  MfmaType type;
  unsigned depth;
  unsigned chips;
};
} // namespace

constexpr Shape shapes[] = {
    {MfmaType::F16, 16, Amd},
    {MfmaType::F16, 32, Gfx950},
    {MfmaType::BF16, 16, Amd},
    {MfmaType::BF16, 32, Gfx950},
    {MfmaType::I8, 16, Gfx90a},
    {MfmaType::I8, 32, Gfx942 | Gfx950},
    {MfmaType::I8, 64, Gfx950},
    {MfmaType::F32, 4, Amd},
    {MfmaType::F64, 4, Amd},
    {MfmaType::FP8, 32, Gfx942 | Gfx950},
    {MfmaType::BF8, 32, Gfx942 | Gfx950},
    {MfmaType::FP8, 128, Gfx950},
    {MfmaType::BF8, 128, Gfx950},
};
constexpr const char *typeNames[] = {"f16", "bf16", "i8", "f32",
                                     "f64", "fp8",  "bf8"};

constexpr unsigned waveSize = 64;

template <unsigned words>
static void gather(const Warp &wave, Factor &a, Factor &b) {
  for (unsigned lane = 0; lane < waveSize; ++lane)
    for (unsigned i = 0; i < words; ++i) {
      unsigned word = lane / 16 * words + i;
      a.words[word][lane % 16] = wave[lane].get<uint32_t>(4 * i);
      b.words[word][lane % 16] =
          wave[lane].get<uint32_t>(Port::secondFactor + 4 * i);
    }
}

template <typename Sum, typename Add>
static void addToSums(const Warp &wave, const Product &product, Add add) {
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    Sum sums[4];
    std::memcpy(sums, wave[lane].sums, sizeof sums);
    for (unsigned e = 0; e < 4; ++e)
      sums[e] = add(sums[e], product.values[lane / 16 * 4 + e][lane % 16]);
    std::memcpy(wave[lane].sums, sums, sizeof sums);
  }
}

static void multiplyNarrow(const Warp &wave, MmaType type, MmaType bType,
                           unsigned depth, bool flushes) {
  Factor a, b;
  a.type = type;
  b.type = bType;
  unsigned words = depth * sizeOf(type) / 4;
  (words == 4    ? gather<1>
   : words == 8  ? gather<2>
   : words == 16 ? gather<4>
                 : gather<8>)(wave, a, b);
  Product product;
  multiplyFactors(a, b, words, 16, flushes, product);
  if (isInteger(type))
    addToSums<uint32_t>(wave, product, [](uint32_t sum, float term) {
      return sum + int32_t(term);
    });
  else if (flushes)
    addToSums<float>(wave, product, [](float sum, float term) {
      return flush(flush(sum) + term);
    });
  else
    addToSums<float>(wave, product, std::plus());
}

/// A chain of fused multiply-adds, in the order of K.
template <typename T>
[[gnu::always_inline]] static inline void multiplyWide(const Warp &wave) {
  constexpr bool isDouble = sizeof(T) == 8;
  T a[4][16];
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    // Each lane's four rows lie side by side.
    unsigned row = lane % 16;
    a[lane / 16][isDouble ? row % 4 * 4 + row / 4 : row] = wave[lane].get<T>();
  }
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    T sums[4];
    std::memcpy(sums, wave[lane].sums, sizeof sums);
    for (unsigned k = 0; k < 4; ++k) {
      T b = wave[16 * k + lane % 16].get<T>(Port::secondFactor);
      for (unsigned e = 0; e < 4; ++e)
        sums[e] = std::fma(a[k][lane / 16 * 4 + e], b, sums[e]);
    }
    std::memcpy(wave[lane].sums, sums, sizeof sums);
  }
}

#ifdef __x86_64__
[[gnu::target_clones("fma", "default")]]
#endif
static void multiplyWide(const Warp &wave, MfmaType type) {
  if (type == MfmaType::F64)
    multiplyWide<double>(wave);
  else
    multiplyWide<float>(wave);
}

/// gfx942 reads the bits as FNUZ floats, and gfx950 as OCP's.
static MmaType getFp8Type(MfmaType type, Chips chip) {
  if (type == MfmaType::FP8)
    return chip == Gfx942 ? MmaType::E4M3FNUZ : MmaType::E4M3;
  return chip == Gfx942 ? MmaType::E5M2FNUZ : MmaType::E5M2;
}

void heddle::sim::mfma(const Machine &machine, const Step &step) {
  auto [type, bType] = factorTypes<MfmaType>(step.code.mode());
  if (type != bType && std::min(type, bType) < MfmaType::FP8)
    machine.refuse(step, text("mfma of ", typeNames[unsigned(type)], " by ",
                              typeNames[unsigned(bType)]));
  unsigned depth = step.warp[0].b;
  if (std::ranges::none_of(shapes, [&](const Shape &shape) {
        return shape.type == type && shape.depth == depth &&
               shape.chips & machine.model.chip;
      }))
    machine.refuse(step,
                   text("mfma 16x16x", depth, " ", typeNames[unsigned(type)]));

  bool flushes = machine.model.chip == Gfx90a;
  switch (type) {
  case MfmaType::F16:
    return multiplyNarrow(step.warp, MmaType::F16, MmaType::F16, depth,
                          flushes);
  case MfmaType::BF16:
    return multiplyNarrow(step.warp, MmaType::BF16, MmaType::BF16, depth,
                          flushes);
  case MfmaType::I8:
    return multiplyNarrow(step.warp, MmaType::S8, MmaType::S8, depth, false);
  case MfmaType::FP8:
  case MfmaType::BF8:
    return multiplyNarrow(step.warp, getFp8Type(type, machine.model.chip),
                          getFp8Type(bType, machine.model.chip), depth, false);
  case MfmaType::F32:
  case MfmaType::F64:
    return multiplyWide(step.warp, type);
  }
}
