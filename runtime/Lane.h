//===- Lane.h - A thread that does jobs in order --------------------------===//

#ifndef HEDDLE_RUNTIME_LANE_H
#define HEDDLE_RUNTIME_LANE_H

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <thread>

namespace heddle::runtime {

/// Its thread starts with the first job, and sleeps when there is none.
class Lane {
public:
  using Job = std::function<void()>;

  Lane() = default;
  /// Finishes its jobs.
  ~Lane();

  std::future<void> start(Job job);

  /// Does a job after the earlier ones, and waits. If there are none it does so
  /// on this thread, which saves two wake-ups.
  void run(const Job &job);

private:
  void serve();

  std::mutex mutex;
  std::condition_variable changed;
  /// The first stays until it is done.
  std::deque<std::packaged_task<void()>> jobs;
  bool isEnding = false;
  /// Held while any thread does a job.
  std::mutex turn;
  std::thread thread;
};

/// Paces a loop that polls: it spins at first, and then sleeps for a small
/// share of the time that it has waited.
class Backoff {
public:
  using Clock = std::chrono::steady_clock;

  void pause() const;
  /// After a poll that got something done.
  void reset() { since = Clock::now(); }

private:
  Clock::time_point since = Clock::now();
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_LANE_H
