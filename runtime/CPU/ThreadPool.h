//===- ThreadPool.h - The threads that run `cpu` blocks -------------------===//

#ifndef HEDDLE_RUNTIME_CPU_THREADPOOL_H
#define HEDDLE_RUNTIME_CPU_THREADPOOL_H

#include <cstddef>
#include <functional>

namespace heddle::runtime {

/// Calls `body(first, count)` on runs that together cover 0 to `total`, on the
/// process's pool and the calling thread. The pool's threads are in the default
/// float mode. Callers take turns, and `body` must not throw.
void parallelFor(size_t total, std::function<void(size_t, size_t)> body);

/// Gives the pool so many threads from now on, because other ranks have the
/// rest of the cores. HEDDLE_NUM_THREADS overrides it.
void shareCores(size_t threads);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_CPU_THREADPOOL_H
