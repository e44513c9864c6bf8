//===- Flights.h - A run's collectives and transfers, start to wait -------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_FLIGHTS_H
#define HEDDLE_RUNTIME_BUNDLE_FLIGHTS_H

#include "Bundle/BoundPlan.h"
#include "Bundle/Trace.h"
#include "Ranks/Collective.h"

namespace heddle::runtime {

/// Does those on host memory, each on a lane. Other devices override how.
class Flights {
public:
  struct Context {
    const PlanImage &plan;
    const BoundPlan &bound;
    std::span<const uint64_t> bases;
    World &world;
    /// By their steps.
    const std::map<size_t, Collective> &collectives;
    /// Null unless the run is traced.
    Timeline *timeline;
  };

  explicit Flights(const Context &context) : context(context) {}
  virtual ~Flights() = default;

  /// Calls `runSteps`. Nothing is in flight afterwards, even if that fails.
  void during(const std::function<void()> &runSteps);

  /// Does a step that is no launch.
  void perform(size_t step);

protected:
  virtual void start(size_t step, std::vector<Cargo> cargo);
  virtual void wait(size_t step);

  /// Has a lane do the job that `wait(step)` waits for.
  void dispatch(size_t step, Lane &lane, Lane::Job job);
  void startCollective(size_t step, std::vector<Cargo> cargo);
  std::vector<Cargo> findCargo(size_t step) const;
  /// Whether a step's inputs or outputs are in a directory.
  bool usesDisk(size_t step) const;
  /// Does the job, and puts it in the trace.
  void timed(size_t step, const Lane::Job &job) const;

  const Context context;
  /// What the lanes have been given, by their steps.
  std::map<size_t, std::future<void>> pending;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_BUNDLE_FLIGHTS_H
