//===- Trace.h - A run's times, for Perfetto ------------------------------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_TRACE_H
#define HEDDLE_RUNTIME_BUNDLE_TRACE_H

#include "Bundle/BoundPlan.h"
#include "Ranks/World.h"

#include <chrono>

namespace heddle::runtime {

/// When the steps of a run ran.
class Timeline {
public:
  using Clock = std::chrono::steady_clock;

  /// Any thread may call this.
  void add(size_t step, Clock::time_point start,
           Clock::time_point end = Clock::now());

  /// JSON in Chrome's trace format, with a process for each rank, and a track
  /// for each stream and each kind of flight. All ranks must call it.
  std::string format(const PlanImage &plan, const BoundPlan &bound,
                     World &world) const;

  /// When the ranks had met.
  Clock::time_point origin = Clock::now();

private:
  struct Entry {
    size_t step;
    Clock::time_point start, end;
  };

  Clock::time_point findCommonOrigin(World &world) const;
  std::string formatEvents(const PlanImage &plan, const BoundPlan &bound,
                           Clock::time_point zero) const;

  std::mutex mutex;
  std::vector<Entry> entries;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_BUNDLE_TRACE_H
