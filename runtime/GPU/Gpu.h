//===- Gpu.h - What each vendor's driver supplies -------------------------===//
//
// CUDA and HIP have nearly the same calls. A vendor gives them here one by one,
// and GpuDevice and GpuModule do all the rest with them.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_RUNTIME_GPU_GPU_H
#define HEDDLE_RUNTIME_GPU_GPU_H

#include "KernelImage.h"
#include "heddle-c/Runtime.h"

#include <memory>
#include <string_view>

namespace heddle::runtime {

/// An image's code, loaded on a GPU. It is unloaded when the GPU is idle.
class GpuCode {
public:
  virtual ~GpuCode() = default;

  /// How many of its blocks fit on one processor.
  virtual int occupancy() const = 0;

  /// Queues `blocks` blocks. `words` are those of packWords.
  virtual void launch(std::span<uint64_t> words, int64_t blocks,
                      HeddleStream stream) = 0;
};

/// GPU memory for the work that one stream is given while this lives. The
/// stream is not under capture.
class Loan {
public:
  virtual ~Loan() = default;

  virtual void *address() const = 0;

  /// Queues a copy into it. `contents` need not outlive the call.
  virtual void fill(std::span<const int64_t> contents) = 0;
};

/// One GPU. All but `facts` and `describe` need it to be current.
class Gpu {
public:
  /// The driver's own code for an error, or 0.
  using Status = int;
  using Event = void *;
  using Graph = void *;

  struct Facts {
    /// "CUDA" or "HIP".
    std::string_view platform;
    /// Such as "sm_86" or "gfx942", and then the product's name.
    std::string chip, model;
    /// Those whose code it runs, best first.
    std::vector<std::string> targets;
    int processors = 0;
    /// The size of its last cache.
    size_t cacheBytes = 0;
  };

  /// Both drivers number the modes of capture alike.
  static constexpr int relaxedCapture = 2;

  virtual ~Gpu() = default;

  virtual const Facts &facts() const = 0;
  virtual std::string describe(Status status) const = 0;

  /// Fails with "cannot `action`" and the driver's reason.
  void check(Status status, std::string_view action) const;

  /// Makes it this thread's GPU. If that was another, returns what `leave`
  /// needs to restore it; otherwise -1.
  virtual int enter() = 0;
  virtual void leave(int previous) noexcept = 0;
  virtual Status exchangeCaptureMode(int &mode) noexcept = 0;
  virtual Status synchronize() = 0;

  virtual Status allocate(void *&memory, size_t size) = 0;
  virtual Status free(void *memory) = 0;
  /// Host memory whose changes by the GPU are seen without a wait.
  virtual Status allocateMapped(void *&memory, size_t size) = 0;
  virtual Status findMapping(void *&onDevice, void *memory) = 0;
  virtual Status freeMapped(void *memory) = 0;
  virtual std::unique_ptr<Loan> lend(size_t size, HeddleStream stream) = 0;
  /// Both sides must last until the stream has been waited for.
  virtual Status copy(void *to, const void *from, size_t size,
                      HeddleStream stream) = 0;
  virtual Status clear(void *memory, size_t size, HeddleStream stream) = 0;

  /// It does not wait for the default stream.
  virtual Status createStream(HeddleStream &stream) = 0;
  virtual Status destroyStream(HeddleStream stream) = 0;
  virtual Status synchronize(HeddleStream stream) = 0;
  virtual Status isCapturing(bool &capturing, HeddleStream stream) = 0;

  virtual Status createEvent(Event &event, bool timed) = 0;
  virtual Status destroyEvent(Event event) = 0;
  virtual Status record(Event event, HeddleStream stream) = 0;
  virtual Status waitFor(Event event, HeddleStream stream) = 0;
  virtual Status query(bool &isDone, Event event) = 0;
  virtual Status measure(float &milliseconds, Event start, Event end) = 0;

  /// The capture is relaxed, so it forbids nothing to other streams.
  virtual Status beginCapture(HeddleStream stream) = 0;
  /// Gives a graph that is ready to launch.
  virtual Status endCapture(Graph &graph, HeddleStream stream) = 0;
  virtual Status launchGraph(Graph graph, HeddleStream stream) = 0;
  /// It must not be running.
  virtual Status destroyGraph(Graph graph) = 0;

  /// The image is for one of its targets, and outlives the result.
  virtual std::unique_ptr<GpuCode> load(const KernelImage &image) = 0;
};

/// These fail, with the reason, if there is no such driver or GPU.
std::unique_ptr<Gpu> openCudaGpu(int ordinal);
std::unique_ptr<Gpu> openHipGpu(int ordinal);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_GPU_GPU_H
