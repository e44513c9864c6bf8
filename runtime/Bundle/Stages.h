//===- Stages.h - The plans of a pipeline, as one rank sees them ----------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_STAGES_H
#define HEDDLE_RUNTIME_BUNDLE_STAGES_H

#include "Bundle/Binder.h"
#include "Bundle/BundleFile.h"
#include "Ranks/Intent.h"

#include <deque>

namespace heddle::runtime {

/// A bundle without a pipeline has one stage. Each other stage is read as the
/// rank that differs from this one only in its stage reads it.
class Stages {
public:
  Stages(const BundleFile &file, int rank);

  const Binder &own() const { return binders[ownIndex]; }
  /// Those that no argument changes.
  const Sizes &ownSizes() const { return fixedSizes[ownIndex]; }

  /// An argument or a result, as the stage that holds it has it.
  struct Held {
    const Binder &binder;
    const Sizes &sizes;
    const bundle::ValueT &value;
  };
  Held findHeld(size_t buffer) const;

  /// Its shape before it is split, which may vary. One that is split is
  /// row-major.
  HeddleTensor layOutWhole(size_t buffer) const;

  /// What all ranks must agree on before a run at these sizes.
  Intent describeRun(std::string_view verb, const Sizes &sizes) const;

private:
  void verifyAlike(const PlanImage &stage) const;
  void verifyShards() const;
  std::string describeValue(size_t buffer, const Sizes &sizes) const;

  std::deque<Binder> binders;
  std::vector<Sizes> fixedSizes;
  int axis = -1;
  size_t ownIndex = 0;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_BUNDLE_STAGES_H
