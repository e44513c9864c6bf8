//===- LoadedPlan.h - What plans on any device share ----------------------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_LOADEDPLAN_H
#define HEDDLE_RUNTIME_BUNDLE_LOADEDPLAN_H

#include "Bundle/Bundle.h"
#include "Bundle/Flights.h"
#include "CPU/SharedObject.h"
#include "Memories/SpareArena.h"

/// A bundle that is ready to run. Each kind of device loads its kernels and
/// constants, and runs the steps.
struct HeddlePlan {
  explicit HeddlePlan(const HeddleBundle &bundle);
  virtual ~HeddlePlan() = default;

  /// Checks, meets the other ranks, and runs. If `trace` is given, it waits and
  /// times each step.
  void run(const HeddleRun &run, std::string *trace);

  const std::shared_ptr<const heddle::runtime::Binder> binder;
  const heddle::runtime::PlanImage &plan;

protected:
  using Bound = std::shared_ptr<const heddle::runtime::BoundPlan>;

  /// A run that has been checked.
  struct Run : HeddleRun {
    Bound bound;
    /// For each memory. That of a GPU is 0 unless the caller gave one.
    std::vector<uint64_t> arenas;
    /// Null unless it is traced.
    heddle::runtime::Timeline *timeline;
  };

  virtual void execute(const Run &run) = 0;

  /// What BoundPlan::getWords takes.
  std::vector<uint64_t> findBases(const Run &run) const;

  /// Runs a launch of a kernel for the host or the simulator.
  void launchOnHost(const Run &run, size_t step,
                    std::span<const uint64_t> bases,
                    std::vector<uint64_t> &words) const;

  heddle::runtime::Flights::Context
  describeFlights(const Run &run, std::span<const uint64_t> bases) const {
    return {plan, *run.bound, bases, *world, collectives, run.timeline};
  }

  HeddleModule &moduleOf(size_t step) const {
    return *modules[plan.launch(step).kernel];
  }

  const std::shared_ptr<heddle::runtime::World> world;
  std::map<size_t, heddle::runtime::Collective> collectives;
  std::vector<heddle::runtime::SharedObject> libraries;
  /// One for each kernel. A GPU fills in its own.
  std::vector<std::unique_ptr<HeddleModule>> modules;
  /// They are used where they lie, but for those that a GPU takes.
  std::vector<HeddleBundle::Constant> constants;
  /// The bases of the constants that the bundle holds, and zeros for the rest.
  std::vector<uint64_t> constantBases;
  /// The steps whose kernels sync their grids.
  std::vector<size_t> syncedSteps;

private:
  void loadHostKernels();
  Run check(const HeddleRun &given) const;
  void meet(const Run &run, bool isTraced);

  const std::shared_ptr<const heddle::runtime::Stages> stages;
  /// For each memory but a GPU's.
  std::vector<std::shared_ptr<heddle::runtime::SpareArena>> spares;
  /// What the last run met for. The world's turn guards these.
  Bound agreedBound;
  std::optional<heddle::runtime::Intent> agreedIntent;
};

#endif // HEDDLE_RUNTIME_BUNDLE_LOADEDPLAN_H
