//===- Replays.cpp - Graphs of the runs that repeat -----------------------===//

#include "GPU/Replays.h"

#include "Failure.h"

#include <algorithm>

namespace heddle::runtime {

bool Replays::launch(const std::shared_ptr<const BoundPlan> &bound,
                     const std::vector<uint64_t> &bases, HeddleStream stream,
                     const Enqueue &enqueue) {
  Entry &entry = find(bound, bases);
  if (!entry.graph && ++entry.runs > patience) {
    entry.finished = makeEvent(gpu, /*timed=*/false);
    entry.graph = capture(enqueue);
    if (!entry.graph)
      patience *= 16;
  }
  if (!entry.graph)
    return false;
  gpu.check(gpu.launchGraph(entry.graph.get(), stream), "launch a graph");
  recordEvent(gpu, entry.finished.get(), stream);
  ++entry.replays;
  return true;
}

Replays::Entry &Replays::find(const std::shared_ptr<const BoundPlan> &bound,
                              const std::vector<uint64_t> &bases) {
  auto found = std::ranges::find_if(recent, [&](const Entry &entry) {
    return entry.bound == bound && entry.bases == bases;
  });
  if (found != recent.end()) {
    recent.splice(recent.begin(), recent, found);
    return *found;
  }
  if (recent.size() == capacity)
    evict();
  return recent.emplace_front(Entry{bound, bases});
}

void Replays::evict() {
  Entry &oldest = recent.back();
  if (oldest.graph) {
    // Older releases of HIP free a graph even while it runs.
    RelaxedCaptureScope relaxed(gpu);
    waitForEvent(gpu, oldest.finished.get(), ownStream.get());
    waitForStream(gpu, ownStream.get());
    if (oldest.replays < worthwhileReplays)
      patience = std::max(patience, 2 * oldest.runs);
    oldest.graph.reset();
  }
  recent.pop_back();
}

Handle Replays::capture(const Enqueue &enqueue) {
  RelaxedCaptureScope relaxed(gpu);
  if (!ownStream)
    ownStream = makeStream(gpu);
  // If a launch is at fault, it fails again outside the capture and says why.
  try {
    gpu.check(gpu.beginCapture(ownStream.get()), "begin a capture");
    bool isWhole = true;
    try {
      enqueue(ownStream.get());
    } catch (...) {
      isWhole = false;
    }
    Gpu::Graph made = nullptr;
    gpu.check(gpu.endCapture(made, ownStream.get()), "make a graph");
    Handle graph(made, {&gpu, &Gpu::destroyGraph});
    return isWhole ? std::move(graph) : nullptr;
  } catch (const Failure &) {
    return nullptr;
  }
}

} // namespace heddle::runtime
