//===- Flights.cpp - A run's collectives and transfers, start to wait -----===//

#include "Bundle/Flights.h"

#include "Memories/Disk.h"

#include <algorithm>

namespace heddle::runtime {

void Flights::during(const std::function<void()> &runSteps) {
  try {
    runSteps();
  } catch (const std::exception &error) {
    // The others would wait for this rank, and its lanes for them.
    if (!context.collectives.empty())
      context.world.abortFor(error.what());
    for (const auto &[step, done] : pending)
      done.wait();
    throw;
  }
}

void Flights::perform(size_t step) {
  if (const bundle::WaitT *own = context.plan->steps[step]->action.AsWait())
    timed(step, [&] { wait(own->step); });
  else
    start(step, findCargo(step));
}

std::vector<Cargo> Flights::findCargo(size_t step) const {
  auto locate = [&](const BoundPlan::Range &range) {
    uint64_t address =
        range.bytes ? context.bases[range.base] + range.offset : 0;
    return Bytes(reinterpret_cast<uint8_t *>(address), range.bytes);
  };
  std::vector<Cargo> cargo;
  for (const auto &[input, output] : context.bound.rangesOf(step))
    cargo.push_back({locate(input), locate(output)});
  return cargo;
}

bool Flights::usesDisk(size_t step) const {
  bool found = false;
  context.plan.forEachBuffer(step, [&](size_t buffer) {
    found |= context.plan.memoryOf(buffer) > PlanImage::hostMemory;
  });
  return found;
}

void Flights::timed(size_t step, const Lane::Job &job) const {
  if (!context.timeline)
    return job();
  Timeline::Clock::time_point start = Timeline::Clock::now();
  job();
  context.timeline->add(step, start);
}

void Flights::dispatch(size_t step, Lane &lane, Lane::Job job) {
  const auto &steps = context.plan->steps;
  const bundle::WaitT *next = steps[step + 1]->action.AsWait();
  if (next && next->step == step)
    lane.run(job);
  else
    pending[step] = lane.start(std::move(job));
}

void Flights::startCollective(size_t step, std::vector<Cargo> cargo) {
  const Collective &collective = context.collectives.at(step);
  World::Link &link = collective.findLink(context.world);
  dispatch(step, link.lane,
           [this, step, &collective, &link, cargo = std::move(cargo)] {
             try {
               timed(step,
                     [&] { collective.perform(context.world, link, cargo); });
             } catch (const std::exception &error) {
               // The lane's next job would meet the messages of this one.
               context.world.abortFor(error.what());
               throw;
             }
           });
}

void Flights::start(size_t step, std::vector<Cargo> cargo) {
  if (context.collectives.contains(step))
    return startCollective(step, std::move(cargo));
  // On a lane, a plain copy would only take a core from the kernels.
  if (!usesDisk(step))
    return timed(step, [&] {
      for (auto [input, output] : cargo)
        std::ranges::copy(input, output.begin());
    });
  Disk &disk = Disk::get();
  dispatch(step, disk.lane, [this, step, &disk, cargo = std::move(cargo)] {
    timed(step, [&] {
      for (auto [input, output] : cargo)
        disk.copy(input, output);
    });
  });
}

void Flights::wait(size_t step) {
  if (auto found = pending.extract(step))
    found.mapped().get();
}

} // namespace heddle::runtime
