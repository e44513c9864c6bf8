//===- Binder.h - From a caller's arguments to a bound plan ---------------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_BINDER_H
#define HEDDLE_RUNTIME_BUNDLE_BINDER_H

#include "Bundle/BoundPlan.h"
#include "Bundle/Signature.h"

#include <list>
#include <mutex>

namespace heddle::runtime {

/// A plan, with its bindings to the sizes that were used last.
class Binder {
public:
  Binder(bundle::PlanT source, int rank, bool holdsConstants)
      : plan(std::move(source), rank), signature(plan, holdsConstants) {}

  /// Checks all of the arguments but their overlaps.
  std::shared_ptr<const BoundPlan>
  bind(std::span<const HeddleArgument> arguments) const;

  const PlanImage plan;
  const Signature signature;

private:
  static constexpr size_t capacity = 64;

  struct Entry {
    std::vector<int64_t> symbols;
    std::shared_ptr<const BoundPlan> bound;
    /// Why there is none. A caller with several bundles tries each on every
    /// run.
    std::string refusal;
  };

  /// Null if these symbols are new. It repeats a refusal.
  std::shared_ptr<const BoundPlan>
  find(const std::vector<int64_t> &symbols) const;
  void add(Entry entry) const;

  mutable std::mutex mutex;
  /// The latest comes first.
  mutable std::list<Entry> recent;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_BUNDLE_BINDER_H
