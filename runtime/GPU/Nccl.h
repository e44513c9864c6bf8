//===- Nccl.h - Collectives between GPUs, by NCCL or RCCL -----------------===//

#ifndef HEDDLE_RUNTIME_GPU_NCCL_H
#define HEDDLE_RUNTIME_GPU_NCCL_H

#include "GPU/Handles.h"
#include "Ranks/Collective.h"

namespace heddle::runtime {

/// A GPU's communicators in one world: one, with its own stream, for each group
/// and for each sender and receiver. The GPU must be current.
class Nccl {
public:
  /// Loads the library. The result lasts as long as the process, since
  /// destroying a communicator waits for ranks that may be gone.
  static Nccl &get(Gpu &gpu, const std::shared_ptr<World> &world);
  Nccl(Gpu &gpu, std::shared_ptr<World> world);

  /// Fails if it sums a dtype that NCCL lacks.
  void check(const Collective &collective) const;

  /// Makes the communicators that are missing. All ranks call it after they
  /// have met for a run of these.
  void connect(const std::map<size_t, Collective> &collectives);

  HeddleStream streamOf(const Collective &collective) const;
  void enqueue(const Collective &collective, std::span<const Cargo> cargo);

  /// Returns when the GPU has passed both events, which lie around the
  /// collective. If a rank fails or is late, it ends all of NCCL's kernels,
  /// which would otherwise wait for ever, and fails.
  void watch(const Collective &collective, Gpu::Event ready, Gpu::Event done);

  /// Where `watch` runs, as the thread that queues steps may itself be held up
  /// by the GPU.
  Lane lane;

private:
  struct Library;
  struct Link {
    void *communicator;
    Handle stream;
  };
  using Key = std::pair<bool, std::vector<int>>;

  static Key keyOf(const Collective &collective) {
    return {collective.isBetweenTwo(), collective.group};
  }
  void check(int status, std::string_view doing) const;
  void enqueue(const Collective &collective, const Link &link, size_t index,
               Cargo cargo) const;
  void poll(const Collective &collective, Gpu::Event event, bool mayBeLate);

  Gpu &gpu;
  const Library &nccl;
  const std::shared_ptr<World> world;
  std::map<Key, Link> links;
  /// Keeps a communicator from being aborted while it is used.
  std::mutex mutex;
  bool isAborted = false;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_GPU_NCCL_H
