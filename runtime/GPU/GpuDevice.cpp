//===- GpuDevice.cpp - A GPU of either vendor -----------------------------===//

#include "GPU/GpuDevice.h"

#include "Failure.h"

namespace heddle::runtime {

const char *GpuDevice::target() const {
  const Gpu::Facts &facts = gpu->facts();
  return (facts.targets.empty() ? facts.chip : facts.targets.front()).c_str();
}

bool GpuDevice::runs(std::string_view target) const {
  return std::ranges::count(gpu->facts().targets, target) > 0;
}

void *GpuDevice::allocate(size_t size) {
  GpuScope scope = enter();
  return makeMemory(*gpu, size).release();
}

void GpuDevice::free(void *memory) {
  GpuScope scope = enter();
  RelaxedCaptureScope relaxed(*gpu);
  gpu->check(gpu->free(memory), "free GPU memory");
}

void GpuDevice::copy(void *to, const void *from, size_t size,
                     HeddleStream stream) {
  GpuScope scope = enter();
  if (isCapturing(stream))
    fail(HeddleInvalid, "cannot wait for a copy while a ",
         gpu->facts().platform,
         " graph is captured; use tensors that are on the GPU");
  copyNow(*gpu, to, from, size, stream);
}

void *GpuDevice::map(void *memory, size_t size) {
  GpuScope scope = enter();
  auto find = [&](size_t offset) {
    void *found = nullptr;
    if (Gpu::Status status =
            gpu->findMapping(found, static_cast<char *>(memory) + offset))
      fail(HeddleInvalid,
           "the tensor is not in pinned memory: ", gpu->describe(status));
    return static_cast<char *>(found);
  };
  char *first = find(0);
  if (find(size - 1) != first + size - 1)
    fail(HeddleInvalid, "the tensor is not in one block of pinned memory");
  return first;
}

HeddleStream GpuDevice::createStream() {
  GpuScope scope = enter();
  return makeStream(*gpu).release();
}

void GpuDevice::destroyStream(HeddleStream stream) {
  GpuScope scope = enter();
  gpu->check(gpu->destroyStream(stream), "destroy a stream");
}

void GpuDevice::wait(HeddleStream stream, HeddleStream other) {
  GpuScope scope = enter();
  // The default stream cannot join a capture, and trying would end it.
  if (!stream != !other && isCapturing(stream ? stream : other))
    return;
  Handle event = makeEvent(*gpu, /*timed=*/false);
  orderStreams(*gpu, other, stream, event.get());
}

void GpuDevice::finish(HeddleStream stream) {
  GpuScope scope = enter();
  if (isCapturing(stream))
    fail(HeddleInvalid, "cannot wait for a stream that is under capture");
  waitForStream(*gpu, stream);
}

bool GpuDevice::isCapturing(HeddleStream stream) {
  GpuScope scope = enter();
  return runtime::isCapturing(*gpu, stream);
}

void GpuDevice::synchronize(HeddleListener listener) {
  if (!isInUse)
    return;
  GpuScope scope = enter();
  logs.drain(*gpu, listener);
}

} // namespace heddle::runtime
