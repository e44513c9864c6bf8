//===- BoundPlan.h - A plan's launches at one set of sizes ----------------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_BOUNDPLAN_H
#define HEDDLE_RUNTIME_BUNDLE_BOUNDPLAN_H

#include "Bundle/Placement.h"

namespace heddle::runtime {

/// Every launch is checked and laid out as words. A run then only adds its
/// *bases* to some: for each argument and result its address or its bits, and
/// last the address of each memory's arena.
class BoundPlan {
public:
  BoundPlan(const PlanImage &plan, Sizes sizes);

  /// Sets `words` to those of a step. There are none if its grid is empty.
  void getWords(size_t step, std::span<const uint64_t> bases,
                std::vector<uint64_t> &words) const;

  int64_t blocks(size_t step) const { return steps[step].blocks; }

  /// Bytes that follow each other, at an offset from a base.
  struct Range {
    size_t base = 0;
    int64_t offset = 0, bytes = 0;
  };
  /// The input and the output of each tensor of a collective or a transfer.
  std::span<const std::pair<Range, Range>> rangesOf(size_t step) const {
    return steps[step].ranges;
  }

  /// Where a stream's gate lies in the arena, if a kernel syncs its grid.
  size_t gateOffset(uint32_t stream) const;

  const Sizes sizes;
  const Placement placement;
  /// Of the device.
  size_t arenaBytes;

private:
  struct Patch {
    uint32_t word, base;
  };

  struct Step {
    int64_t blocks = 0;
    std::vector<uint64_t> words;
    std::vector<Patch> patches;
    std::vector<std::pair<Range, Range>> ranges;
  };

  /// `origins` stand in for the bases.
  Step bind(const PlanImage &plan, size_t step,
            std::span<const uint64_t> origins) const;
  /// Its `data` counts from its buffer's home.
  HeddleTensor bindWindow(const PlanImage &plan, size_t step,
                          size_t index) const;
  Step bindFlight(const PlanImage &plan, size_t step) const;
  Range bindSpan(const PlanImage &plan, size_t step,
                 const bundle::SpanT &span) const;

  std::vector<Step> steps;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_BUNDLE_BOUNDPLAN_H
