//===- ThreadPool.cpp - The threads that run `cpu` blocks -----------------===//

#include "CPU/ThreadPool.h"

#include "CPU/FloatMode.h"
#include "Failure.h"

#include <pthreadpool.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sched.h>
#include <thread>

namespace heddle::runtime {
namespace {

std::atomic<pthreadpool_t> sharedPool;
std::atomic<size_t> share;

// A forked child has none of the pool's threads, and perhaps a lock that one of
// them held, so it abandons the pool and makes its own.
[[maybe_unused]] const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { sharedPool = nullptr; });

size_t chooseThreadCount() {
  const char *text = std::getenv("HEDDLE_NUM_THREADS");
  if (text && *text) {
    size_t count = 0;
    const char *end = text + std::strlen(text);
    if (std::from_chars(text, end, count).ptr != end || count < 1 ||
        count > 1024)
      fail(HeddleInvalid, "HEDDLE_NUM_THREADS must be from 1 to 1024, not '",
           text, "'");
    return count;
  }
  if (share)
    return share;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return CPU_COUNT(&allowed);
  return std::thread::hardware_concurrency();
}

pthreadpool_t getPool() {
  if (pthreadpool_t pool = sharedPool)
    return pool;
  // New threads inherit their float mode.
  DefaultFloatMode mode;
  pthreadpool_t made = pthreadpool_create(chooseThreadCount());
  if (!made)
    throw std::bad_alloc();
  pthreadpool_t first = nullptr;
  if (sharedPool.compare_exchange_strong(first, made))
    return made;
  pthreadpool_destroy(made);
  return first;
}

} // namespace

void shareCores(size_t threads) {
  share = threads;
  // Another thread may be using the old pool, so its threads are left asleep.
  if (pthreadpool_t pool = sharedPool;
      pool && pthreadpool_get_threads_count(pool) != chooseThreadCount())
    sharedPool = nullptr;
}

void parallelFor(size_t total, std::function<void(size_t, size_t)> body) {
  pthreadpool_t pool = getPool();
  // Enough runs that stealing evens out uneven blocks.
  size_t runs = 64 * pthreadpool_get_threads_count(pool);
  // Idle threads sleep: spinning would starve a framework's own pool.
  pthreadpool_parallelize_1d_tile_1d(
      pool,
      [](void *context, size_t first, size_t count) {
        (*static_cast<decltype(body) *>(context))(first, count);
      },
      &body, total, std::max<size_t>(total / runs, 1),
      PTHREADPOOL_FLAG_YIELD_WORKERS);
}

} // namespace heddle::runtime
