//===- Handles.h - What is undone on a GPU at a scope's end ---------------===//

#ifndef HEDDLE_RUNTIME_GPU_HANDLES_H
#define HEDDLE_RUNTIME_GPU_HANDLES_H

#include "GPU/Gpu.h"

namespace heddle::runtime {

/// Makes a GPU current, and leaves the caller's as it was.
class GpuScope {
public:
  explicit GpuScope(Gpu &gpu) : gpu(gpu), previous(gpu.enter()) {}
  ~GpuScope() {
    if (previous >= 0)
      gpu.leave(previous);
  }
  GpuScope(const GpuScope &) = delete;
  GpuScope &operator=(const GpuScope &) = delete;

private:
  Gpu &gpu;
  int previous;
};

/// Lets this thread allocate while a graph is being captured, which would
/// otherwise be refused and end the capture.
class RelaxedCaptureScope {
public:
  explicit RelaxedCaptureScope(Gpu &gpu) noexcept
      : gpu(gpu), exchanged(!gpu.exchangeCaptureMode(mode)) {}
  ~RelaxedCaptureScope() {
    if (exchanged)
      gpu.exchangeCaptureMode(mode);
  }
  RelaxedCaptureScope(const RelaxedCaptureScope &) = delete;
  RelaxedCaptureScope &operator=(const RelaxedCaptureScope &) = delete;

private:
  Gpu &gpu;
  int mode = Gpu::relaxedCapture;
  bool exchanged;
};

struct Release {
  Gpu *gpu = nullptr;
  Gpu::Status (Gpu::*call)(void *) = nullptr;
  void operator()(void *handle) const { (gpu->*call)(handle); }
};

/// Memory, a stream, an event or a graph. Its GPU must be current when it ends.
using Handle = std::unique_ptr<void, Release>;

Handle makeMemory(Gpu &gpu, size_t size);
Handle makeStream(Gpu &gpu);
Handle makeEvent(Gpu &gpu, bool timed);

/// Zeroed host memory, and its address on the GPU.
struct MappedMemory {
  MappedMemory() = default;
  MappedMemory(Gpu &gpu, size_t size);

  Handle onHost;
  void *onDevice = nullptr;
};

bool isCapturing(Gpu &gpu, HeddleStream stream);

void recordEvent(Gpu &gpu, Gpu::Event event, HeddleStream stream);

/// Holds up the stream's later work, and not this thread.
void waitForEvent(Gpu &gpu, Gpu::Event event, HeddleStream stream);

/// Puts the later work of `then` after the earlier work of `first`.
void orderStreams(Gpu &gpu, HeddleStream first, HeddleStream then,
                  Gpu::Event event);

/// Holds up this thread.
void waitForStream(Gpu &gpu, HeddleStream stream);

float millisecondsBetween(Gpu &gpu, Gpu::Event start, Gpu::Event end);

/// Copies after the stream's earlier work, and waits for the copy.
void copyNow(Gpu &gpu, void *to, const void *from, size_t size,
             HeddleStream stream);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_GPU_HANDLES_H
