//===- LateFlights.cpp - Collectives and transfers under `sim:` -----------===//

#include "CPU/LateFlights.h"

#include "Failure.h"
#include "Memories/Disk.h"

#include <algorithm>

namespace heddle::runtime {

static constexpr uint8_t poison = 0xff;

void LateFlights::start(size_t step, std::vector<Cargo> cargo) {
  bool isCollective = context.collectives.contains(step);
  std::vector<Copies> &own = copies[step];
  if (isCollective)
    for (auto [input, output] : cargo)
      own.push_back(
          {{input.begin(), input.end()}, std::vector(output.size(), poison)});
  for (auto [input, output] : cargo)
    if (!Disk::get().find(output))
      std::ranges::fill(output, poison);
  if (!isCollective)
    return;
  for (size_t i = 0; i < cargo.size(); ++i)
    cargo[i] = {own[i].input, own[i].output};
  startCollective(step, std::move(cargo));
}

void LateFlights::wait(size_t step) {
  Flights::wait(step);
  std::vector<Cargo> cargo = findCargo(step);
  std::vector<Copies> own = std::move(copies.extract(step).mapped());
  if (!context.collectives.contains(step)) {
    Disk &disk = Disk::get();
    return timed(step, [&] {
      for (const Cargo &each : cargo)
        disk.lane.run([&] { disk.copy(each.input, each.output); });
    });
  }
  for (size_t i = 0; i < cargo.size(); ++i) {
    auto [input, output] = cargo[i];
    if (size_t(std::ranges::count(output, poison)) != output.size() ||
        (input.data() != output.data() &&
         !std::ranges::equal(input, own[i].input)))
      fail(HeddleSimulationFailed, context.plan->name, ": tensor ", i,
           " of the ", context.plan.describeFlight(step), " at step ", step,
           " was written while it was in flight");
    std::ranges::copy(own[i].output, output.begin());
  }
}

} // namespace heddle::runtime
