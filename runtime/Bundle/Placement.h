//===- Placement.h - Where a plan's buffers lie ---------------------------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_PLACEMENT_H
#define HEDDLE_RUNTIME_BUNDLE_PLACEMENT_H

#include "Bundle/Sizes.h"

namespace heddle::runtime {

/// The places of all buffers for one set of sizes. No two temporaries that are
/// in use at once share memory.
class Placement {
public:
  Placement(const PlanImage &plan, const Sizes &sizes);

  struct Place {
    /// Of its first element in its home.
    int64_t offset = 0;
    Reach reach;
  };

  /// For each buffer. That of a scalar is empty.
  std::vector<Place> places;
  /// What the temporaries take of each memory's arena: a multiple of 256.
  std::vector<int64_t> arenaBytes;

private:
  void placeValue(const PlanImage &plan, const Sizes &sizes, size_t buffer);
  void placeTemporary(const PlanImage &plan, const Sizes &sizes, size_t buffer);
  void checkApart(const PlanImage &plan) const;
};

/// Calls `visit` with each buffer that is a temporary and that a step uses.
template <typename Visit>
void forEachTemporary(const PlanImage &plan, size_t step, Visit visit) {
  plan.forEachBuffer(step, [&](size_t buffer) {
    if (plan.temporary(buffer))
      visit(buffer);
  });
}

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_BUNDLE_PLACEMENT_H
