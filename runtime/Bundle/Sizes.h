//===- Sizes.h - The values of a plan's sizes -----------------------------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_SIZES_H
#define HEDDLE_RUNTIME_BUNDLE_SIZES_H

#include "Bundle/PlanImage.h"
#include "heddle-c/Bundle.h"

#include <optional>

namespace heddle::runtime {

class Sizes {
public:
  /// Those that depend on an argument are HEDDLE_VARIES.
  explicit Sizes(const PlanImage &plan);
  Sizes(const PlanImage &plan, std::span<const int64_t> symbols);

  int64_t operator[](size_t size) const { return values[size]; }

  /// A tensor without data.
  HeddleTensor layOut(std::span<const uint32_t> shape,
                      std::span<const uint32_t> strides, int elementBits) const;
  HeddleTensor layOut(const bundle::ValueT &value) const {
    return layOut(value.shape, value.strides, value.element_bits);
  }

private:
  /// False if a size overflows.
  bool evaluate(const PlanImage &plan, const std::span<const int64_t> *symbols);

  std::vector<int64_t> values;
};

/// The bytes that a tensor reaches, counted from its `data`.
struct Reach {
  int64_t low = 0, high = 0;
};

/// Nothing if an extent is negative, or no memory could hold it.
std::optional<Reach> findReach(HeddleTensor tensor);

/// Whether its elements fill the bytes from its `data` on, each once. It has a
/// reach.
bool isDense(const HeddleTensor &tensor);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_BUNDLE_SIZES_H
