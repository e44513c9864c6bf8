//===- Streams.h - Spreads a plan's steps over streams --------------------===//

#ifndef HEDDLE_RUNTIME_GPU_STREAMS_H
#define HEDDLE_RUNTIME_GPU_STREAMS_H

#include "Bundle/PlanImage.h"
#include "GPU/Handles.h"

#include <functional>

namespace heddle::runtime {

/// A plan's streams besides the caller's, and the events between them. One
/// thread at a time may use this, with the GPU current.
class Streams {
public:
  Streams(Gpu &gpu, const PlanImage &plan);

  /// Has `enqueue` give each step to its stream. All that starts after the
  /// earlier work of `caller`, and ends before its later work, even if a step
  /// fails.
  void spread(HeddleStream caller,
              const std::function<void(size_t, HeddleStream)> &enqueue) const;

private:
  Gpu &gpu;
  const PlanImage &plan;
  /// From stream 1 on.
  std::vector<Handle> others;
  /// For each step: null unless another waits for it.
  std::vector<Handle> events;
  Handle forkOrJoin;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_GPU_STREAMS_H
