//===- Formats.h - Floats of 16 bits and fewer ----------------------------===//

#ifndef HEDDLE_RUNTIME_SIMULATOR_FORMATS_H
#define HEDDLE_RUNTIME_SIMULATOR_FORMATS_H

#include <cfloat>
#include <cmath>
#include <cstdint>

namespace heddle::sim {

struct FloatFormat {
  float decode(uint32_t bits) const;
  /// Rounds to nearest even. NaN becomes all ones but the sign. With `saturate`
  /// what would overflow, or is infinite, becomes the largest finite value.
  uint32_t encode(double value, bool saturate = false) const;

  int exponentBits;
  int mantissaBits;
  /// Without infinities, only the pattern of all ones is NaN.
  bool hasInfinity;
};

inline constexpr FloatFormat f16Format = {5, 10, true};
inline constexpr FloatFormat bf16Format = {8, 7, true};
inline constexpr FloatFormat e4m3Format = {4, 3, false};
inline constexpr FloatFormat e5m2Format = {5, 2, true};

/// Makes a subnormal a zero of its sign.
inline float flush(float value) {
  return std::abs(value) < FLT_MIN ? std::copysign(0.0f, value) : value;
}

} // namespace heddle::sim

#endif // HEDDLE_RUNTIME_SIMULATOR_FORMATS_H
