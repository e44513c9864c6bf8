//===- Lane.cpp - A thread that does jobs in order ------------------------===//

#include "Lane.h"

#include <algorithm>
#include <cstdint>
#include <sys/syscall.h>
#include <unistd.h>

using namespace std::chrono_literals;

namespace heddle::runtime {

static thread_local bool isLane = false;

/// From Linux 6.12 on, a thread with a short time slice runs as soon as it
/// wakes, even if kernels keep every core busy. Its share of them stays the
/// same.
static void askForShortSlices() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes = {};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.runtime = std::chrono::nanoseconds(200us).count();
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

Lane::~Lane() {
  {
    std::scoped_lock lock(mutex);
    isEnding = true;
  }
  changed.notify_one();
  if (thread.joinable())
    thread.join();
}

std::future<void> Lane::start(Job job) {
  std::unique_lock lock(mutex);
  if (!thread.joinable())
    thread = std::thread(&Lane::serve, this);
  std::future<void> done = jobs.emplace_back(std::move(job)).get_future();
  lock.unlock();
  changed.notify_one();
  return done;
}

void Lane::run(const Job &job) {
  std::unique_lock lock(mutex);
  bool isIdle = jobs.empty();
  lock.unlock();
  if (!isIdle)
    return start(job).get();
  std::scoped_lock busy(turn);
  job();
}

void Lane::serve() {
  isLane = true;
  askForShortSlices();
  std::unique_lock lock(mutex);
  for (;;) {
    changed.wait(lock, [&] { return isEnding || !jobs.empty(); });
    if (jobs.empty())
      return;
    std::packaged_task<void()> &job = jobs.front();
    lock.unlock();
    {
      std::scoped_lock busy(turn);
      job();
    }
    lock.lock();
    jobs.pop_front();
  }
}

void Backoff::pause() const {
  Clock::duration waited = Clock::now() - since;
  // A lane that spins takes its core from the kernels that it runs beside.
  // Yielding instead would forfeit a whole time slice on a busy machine.
  if (waited >= (isLane ? 20us : 200us))
    std::this_thread::sleep_for(
        std::clamp<Clock::duration>(waited / 16, 50us, 1ms));
}

} // namespace heddle::runtime
