//===- Streams.cpp - Spreads a plan's steps over streams ------------------===//

#include "GPU/Streams.h"

namespace heddle::runtime {

Streams::Streams(Gpu &gpu, const PlanImage &plan)
    : gpu(gpu), plan(plan), events(plan->steps.size()),
      forkOrJoin(makeEvent(gpu, /*timed=*/false)) {
  for (uint32_t stream = 1; stream < plan->streams; ++stream)
    others.push_back(makeStream(gpu));
  for (const auto &step : plan->steps)
    for (uint32_t earlier : step->after)
      if (!events[earlier])
        events[earlier] = makeEvent(gpu, /*timed=*/false);
}

void Streams::spread(
    HeddleStream caller,
    const std::function<void(size_t, HeddleStream)> &enqueue) const {
  auto join = [&] {
    for (const Handle &other : others)
      orderStreams(gpu, other.get(), caller, forkOrJoin.get());
  };
  for (const Handle &other : others)
    orderStreams(gpu, caller, other.get(), forkOrJoin.get());
  try {
    for (size_t index = 0; index < events.size(); ++index) {
      const bundle::StepT &step = *plan->steps[index];
      HeddleStream stream =
          step.stream ? others[step.stream - 1].get() : caller;
      for (uint32_t earlier : step.after)
        waitForEvent(gpu, events[earlier].get(), stream);
      enqueue(index, stream);
      if (events[index])
        recordEvent(gpu, events[index].get(), stream);
    }
  } catch (...) {
    join();
    throw;
  }
  join();
}

} // namespace heddle::runtime
