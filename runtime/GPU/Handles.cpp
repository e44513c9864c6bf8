//===- Handles.cpp - What is undone on a GPU at a scope's end -------------===//

#include "GPU/Handles.h"

#include "Failure.h"

#include <cstring>

namespace heddle::runtime {

void Gpu::check(Status status, std::string_view action) const {
  if (status)
    fail(HeddleDeviceFailed, "cannot ", action, ": ", describe(status));
}

Handle makeMemory(Gpu &gpu, size_t size) {
  RelaxedCaptureScope relaxed(gpu);
  void *memory = nullptr;
  gpu.check(gpu.allocate(memory, size),
            "allocate " + std::to_string(size) + " bytes on the GPU");
  return {memory, {&gpu, &Gpu::free}};
}

Handle makeStream(Gpu &gpu) {
  HeddleStream stream = nullptr;
  gpu.check(gpu.createStream(stream), "create a stream");
  return {stream, {&gpu, &Gpu::destroyStream}};
}

Handle makeEvent(Gpu &gpu, bool timed) {
  Gpu::Event event = nullptr;
  gpu.check(gpu.createEvent(event, timed), "create an event");
  return {event, {&gpu, &Gpu::destroyEvent}};
}

MappedMemory::MappedMemory(Gpu &gpu, size_t size) {
  RelaxedCaptureScope relaxed(gpu);
  void *memory = nullptr;
  gpu.check(gpu.allocateMapped(memory, size), "pin host memory");
  onHost = {memory, {&gpu, &Gpu::freeMapped}};
  std::memset(memory, 0, size);
  gpu.check(gpu.findMapping(onDevice, memory), "map host memory");
}

bool isCapturing(Gpu &gpu, HeddleStream stream) {
  bool capturing = false;
  gpu.check(gpu.isCapturing(capturing, stream), "query the stream");
  return capturing;
}

void recordEvent(Gpu &gpu, Gpu::Event event, HeddleStream stream) {
  gpu.check(gpu.record(event, stream), "record an event");
}

void waitForEvent(Gpu &gpu, Gpu::Event event, HeddleStream stream) {
  gpu.check(gpu.waitFor(event, stream), "order two streams");
}

void orderStreams(Gpu &gpu, HeddleStream first, HeddleStream then,
                  Gpu::Event event) {
  recordEvent(gpu, event, first);
  waitForEvent(gpu, event, then);
}

void waitForStream(Gpu &gpu, HeddleStream stream) {
  gpu.check(gpu.synchronize(stream), "wait for the GPU");
}

float millisecondsBetween(Gpu &gpu, Gpu::Event start, Gpu::Event end) {
  float milliseconds = 0;
  gpu.check(gpu.measure(milliseconds, start, end), "read the GPU's clock");
  return milliseconds;
}

void copyNow(Gpu &gpu, void *to, const void *from, size_t size,
             HeddleStream stream) {
  gpu.check(gpu.copy(to, from, size, stream), "copy GPU memory");
  waitForStream(gpu, stream);
}

} // namespace heddle::runtime
