//===- HostPlan.cpp - Runs `cpu` and `sim:` plans -------------------------===//

#include "CPU/HostPlan.h"

#include "CPU/LateFlights.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <random>

namespace heddle::runtime {
namespace {

/// An order that only the streams and the waits bind. With seed 0 it always
/// takes the latest step that is ready, which is the likeliest to show that a
/// wait is missing.
std::vector<size_t> shuffleSteps(const PlanImage &plan, uint64_t seed) {
  std::vector<std::deque<size_t>> streams(plan->streams);
  for (size_t step = 0; step < plan->steps.size(); ++step)
    streams[plan->steps[step]->stream].push_back(step);
  std::mt19937_64 random(seed);
  std::vector<bool> done(plan->steps.size());
  std::vector<size_t> order, ready;
  while (order.size() < done.size()) {
    ready.clear();
    for (const std::deque<size_t> &steps : streams)
      if (!steps.empty() &&
          std::ranges::all_of(plan->steps[steps.front()]->after,
                              [&](uint32_t step) { return done[step]; }))
        ready.push_back(steps.front());
    size_t step =
        seed ? ready[random() % ready.size()] : std::ranges::max(ready);
    streams[plan->steps[step]->stream].pop_front();
    done[order.emplace_back(step)] = true;
  }
  return order;
}

/// Fills each result and temporary with NaN before its first use, so that what
/// the memory held earlier cannot pass for a value.
class Poisoner {
public:
  Poisoner(const PlanImage &plan, const Placement &placement,
           std::span<const uint64_t> bases)
      : plan(plan), placement(placement), bases(bases),
        isUsed(placement.places.size()) {}

  void prepare(size_t step) {
    plan.forEachBuffer(step, [&](size_t buffer) {
      if (buffer < plan->arguments.size() || isUsed[buffer] ||
          plan.memoryOf(buffer) > PlanImage::hostMemory)
        return;
      isUsed[buffer] = true;
      auto [offset, reach] = placement.places[buffer];
      if (reach.high)
        std::memset(
            reinterpret_cast<void *>(bases[plan.homeOf(buffer)] + offset), 0xff,
            reach.high);
    });
  }

private:
  const PlanImage &plan;
  const Placement &placement;
  std::span<const uint64_t> bases;
  std::vector<bool> isUsed;
};

class HostPlan final : public HeddlePlan {
public:
  using HeddlePlan::HeddlePlan;

private:
  void execute(const Run &run) final {
    std::vector<uint64_t> bases = findBases(run), words;
    auto runStep = [&](size_t step, Flights &flights) {
      if (plan.isLaunch(step))
        launchOnHost(run, step, bases, words);
      else
        flights.perform(step);
    };

    if (plan->target == "cpu") {
      Flights flights(describeFlights(run, bases));
      return flights.during([&] {
        for (size_t step = 0; step < plan->steps.size(); ++step)
          runStep(step, flights);
      });
    }
    LateFlights flights(describeFlights(run, bases));
    Poisoner poisoner(plan, run.bound->placement, bases);
    flights.during([&] {
      for (size_t step : shuffleSteps(plan, run.seed)) {
        poisoner.prepare(step);
        runStep(step, flights);
      }
    });
  }
};

} // namespace

std::unique_ptr<HeddlePlan> loadHostPlan(const HeddleBundle &bundle) {
  return std::make_unique<HostPlan>(bundle);
}

} // namespace heddle::runtime
