//===- Sums.h - Adds up what the ranks have sent --------------------------===//

#ifndef HEDDLE_RUNTIME_RANKS_SUMS_H
#define HEDDLE_RUNTIME_RANKS_SUMS_H

#include <cstdint>
#include <span>
#include <string_view>

namespace heddle::runtime {

/// A dtype that can be summed.
struct Summable {
  /// Null for any other.
  static const Summable *find(std::string_view dtype);

  std::string_view dtype;
  int bytes;
  /// Adds the terms in order, of which one may be `sum`. Floats of 16 bits are
  /// added as float32 and rounded once. Integers wrap. Nothing need be aligned.
  void (*add)(std::span<const uint8_t *const> terms, uint8_t *sum,
              size_t elements);
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_RANKS_SUMS_H
