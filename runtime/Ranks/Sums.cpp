//===- Sums.cpp - Adds up what the ranks have sent ------------------------===//

#include "Ranks/Sums.h"

#include "CPU/FloatMode.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace heddle::runtime {
namespace {

uint32_t bitsOf(float x) { return std::bit_cast<uint32_t>(x); }
float floatOf(uint32_t bits) { return std::bit_cast<float>(bits); }

template <typename Number>
struct Plain {
  using Stored = Number;
  static Number widen(Number x) { return x; }
  static Number round(Number x) { return x; }
};

struct BFloat16 {
  using Stored = uint16_t;
  static float widen(uint16_t x) { return floatOf(uint32_t(x) << 16); }
  static uint16_t round(float x) {
    uint32_t bits = bitsOf(x);
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

/// These have no branches, so they vectorize on any processor.
struct Float16 {
  using Stored = uint16_t;
  static float widen(uint16_t x) {
    uint32_t sign = (x & 0x8000u) << 16, size = (x & 0x7fffu) << 13;
    uint32_t normal = size + ((size >= 0x7c00u << 13 ? 224u : 112u) << 23);
    uint32_t small = bitsOf(floatOf(size + (113u << 23)) - 0x1p-14f);
    return floatOf(sign | (size < 1u << 23 ? small : normal));
  }
  static uint16_t round(float x) {
    uint32_t sign = bitsOf(x) >> 16 & 0x8000, size = bitsOf(x) & 0x7fffffff;
    // Adding a half leaves just the bits that a subnormal has.
    uint32_t small = bitsOf(floatOf(size) + 0.5f) - bitsOf(0.5f);
    uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    uint32_t large = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    return sign | (size >= 143u << 23  ? large
                   : size < 113u << 23 ? small
                                       : normal);
  }
};

template <typename Format>
void add(std::span<const uint8_t *const> terms, uint8_t *sum, size_t elements) {
  using Stored = Format::Stored;
  auto load = [](const uint8_t *term, size_t index) {
    Stored stored;
    std::memcpy(&stored, term + index * sizeof stored, sizeof stored);
    return Format::widen(stored);
  };
  DefaultFloatMode mode;
  constexpr size_t block = 512;
  decltype(Format::widen({})) totals[block];
  for (size_t first = 0; first < elements; first += block) {
    size_t count = std::min(block, elements - first);
    const uint8_t *front = terms.front();
    for (size_t i = 0; i < count; ++i)
      totals[i] = load(front, first + i);
    for (const uint8_t *term : terms.subspan(1))
      for (size_t i = 0; i < count; ++i)
        totals[i] += load(term, first + i);
    for (size_t i = 0; i < count; ++i) {
      Stored stored = Format::round(totals[i]);
      std::memcpy(sum + (first + i) * sizeof stored, &stored, sizeof stored);
    }
  }
}

constexpr Summable summables[] = {
    {"float16", 2, add<Float16>},       {"bfloat16", 2, add<BFloat16>},
    {"float32", 4, add<Plain<float>>},  {"float64", 8, add<Plain<double>>},
    {"int8", 1, add<Plain<uint8_t>>},   {"uint8", 1, add<Plain<uint8_t>>},
    {"int16", 2, add<Plain<uint16_t>>}, {"uint16", 2, add<Plain<uint16_t>>},
    {"int32", 4, add<Plain<uint32_t>>}, {"uint32", 4, add<Plain<uint32_t>>},
    {"int64", 8, add<Plain<uint64_t>>}, {"uint64", 8, add<Plain<uint64_t>>}};

} // namespace

const Summable *Summable::find(std::string_view dtype) {
  const Summable *found = std::ranges::find(summables, dtype, &Summable::dtype);
  return found == std::end(summables) ? nullptr : found;
}

} // namespace heddle::runtime
