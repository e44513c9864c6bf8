//===- Signature.h - Checks what a caller passes to a plan ----------------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_SIGNATURE_H
#define HEDDLE_RUNTIME_BUNDLE_SIGNATURE_H

#include "Bundle/Sizes.h"

namespace heddle::runtime {

/// Its errors name the plan and the argument.
class Signature {
public:
  Signature(const PlanImage &plan, bool holdsConstants);

  /// Checks the arguments' number, kinds and ranks on the way.
  std::vector<int64_t>
  readSymbols(std::span<const HeddleArgument> arguments) const;

  /// `sizes` follow from the symbols that the arguments gave.
  void checkArguments(std::span<const HeddleArgument> arguments,
                      const Sizes &sizes) const;

  /// All checks, for the tensor that is given as one argument or result.
  void checkTensor(size_t buffer, const HeddleTensor &tensor,
                   const Sizes &sizes) const;

  /// As that, for a value that is split and is given whole.
  void checkWhole(size_t buffer, const HeddleTensor &tensor,
                  const HeddleTensor &whole) const;

  /// Fails if what the run writes shares memory with anything else. Its tensors
  /// have been checked.
  void checkOverlaps(const HeddleRun &run) const;

  /// The plan's argument that each of the caller's is.
  std::vector<size_t> passed;

private:
  /// Where a symbol is read. The first are the most telling.
  struct Source {
    enum Kind : uint8_t { Value, Extent, Stride } kind;
    uint32_t argument;
    int dim;

    auto operator<=>(const Source &) const = default;
  };

  template <typename... Parts>
  [[noreturn]] void refuse(size_t buffer, const Parts &...parts) const;
  bool isIgnored(size_t argument) const {
    return plan.isAbsent(plan.value(passed[argument]));
  }
  void checkType(size_t buffer, const HeddleTensor &tensor) const;
  void checkLayout(size_t buffer, const HeddleTensor &tensor,
                   const Sizes &sizes) const;
  /// Names the argument that a size was read from, if it is just a symbol.
  std::string explain(uint32_t size) const;

  const PlanImage &plan;
  /// For each symbol but the coordinates.
  std::vector<std::vector<Source>> sources;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_BUNDLE_SIGNATURE_H
