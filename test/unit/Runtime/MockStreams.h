//===- MockStreams.h - Streams, events and graphs of both stand-ins -------===//

#ifndef HEDDLE_TEST_MOCKSTREAMS_H
#define HEDDLE_TEST_MOCKSTREAMS_H

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

/// Keeps track of which launches are ordered after which, and of the captures
/// that a driver's caller begins itself.
struct MockStreams {
  using Work = std::vector<std::function<void()>>;
  /// A bit for each of the first 64 launches.
  using Launches = uint64_t;

  /// A plan's lanes call the driver too.
  static inline std::recursive_mutex mutex;

  void launch(const void *stream) {
    std::scoped_lock lock(mutex);
    if (earlier.size() == 64)
      return;
    Launches bit = Launches(1) << earlier.size();
    earlier.push_back(seen[stream]);
    seen[stream] |= bit;
    captured |= isCapturing(stream) ? bit : 0;
  }

  void record(const void *event, const void *stream) {
    std::scoped_lock lock(mutex);
    events[event] = {seen[stream], isCapturing(stream)};
    if (stuckStreams.contains(stream))
      stuckEvents.insert(event);
  }

  bool isStuck(const void *event) const {
    std::scoped_lock lock(mutex);
    return stuckEvents.contains(event);
  }

  /// A capture must not depend on work outside it.
  bool wait(const void *stream, const void *event) {
    std::scoped_lock lock(mutex);
    auto [launches, isCaptured] = events[event];
    if (isCapturing(stream) && !isCaptured)
      return false;
    if (isCaptured && capturing.insert(stream).second)
      seen[stream] = 0;
    seen[stream] |= launches;
    return true;
  }

  bool isCapturing(const void *stream) const {
    return capturing.contains(stream);
  }

  bool beginCapture(const void *stream) {
    if (!stream || !capturing.empty())
      return false;
    capturing = {stream};
    captured = seen[stream] = 0;
    return true;
  }

  /// Null unless the stream has waited for all that was captured.
  Work *endCapture(const void *stream) {
    bool isWhole = isCapturing(stream) && seen[stream] == captured;
    capturing.clear();
    Work work;
    work.swap(building);
    if (!isWhole || refusesGraphs)
      return nullptr;
    ++graphs;
    return new Work(std::move(work));
  }

  Work *instantiate(const void *graph) {
    ++graphs;
    ++instantiated;
    return new Work(*static_cast<const Work *>(graph));
  }

  void replay(const void *graph, Work &queue) {
    ++replays;
    for (const auto &work : *static_cast<const Work *>(graph))
      queue.push_back(work);
  }

  void destroy(const void *graph) {
    --graphs;
    delete static_cast<const Work *>(graph);
  }

  /// For each launch, those that it is ordered after.
  std::vector<Launches> earlier;
  /// For each stream, those that its next work is ordered after.
  std::map<const void *, Launches> seen;
  std::map<const void *, std::pair<Launches, bool>> events;
  std::set<const void *> capturing;
  /// Those whose work never ends, and the events that follow it.
  std::set<const void *> stuckStreams, stuckEvents;
  Launches captured = 0;
  Work building;
  /// Those that have not been destroyed, and counts of calls.
  int graphs = 0, instantiated = 0, replays = 0;
  bool refusesGraphs = false;
};

/// Each stand-in has its own.
extern MockStreams mockCudaStreams, mockHipStreams;

#endif // HEDDLE_TEST_MOCKSTREAMS_H
