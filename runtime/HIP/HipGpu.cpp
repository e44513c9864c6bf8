//===- HipGpu.cpp - An AMD GPU --------------------------------------------===//

#include "Failure.h"
#include "HIP/HipCode.h"
#include "HIP/Lender.h"
#include "HIP/Library.h"

#include <cstring>

namespace heddle::runtime::hip {
namespace {

struct Chip {
  std::string_view name;
  /// The cache behind L2, which HIP does not report.
  size_t infinityCacheBytes;
};

/// A code object runs on one chip alone, so each of these is a target.
constexpr Chip chips[] = {
    {"gfx90a", 0}, {"gfx942", 256 << 20}, {"gfx950", 256 << 20}};

std::string readName(const Properties &properties, size_t offset) {
  const char *name = properties.bytes + offset;
  return {name, strnlen(name, Properties::nameSize)};
}

class HipGpu final : public Gpu {
public:
  explicit HipGpu(int ordinal) : ordinal(ordinal) {
    int count = 0;
    Error error = hip.hipGetDeviceCount(&count);
    // Without a kernel driver, HIP 5 gives the second of these.
    if (error == NoDevice || error == InvalidDevice)
      fail(HeddleDeviceFailed, "HIP finds no AMD GPU: ", describe(error));
    check(error, "count the GPUs");
    if (ordinal < 0 || ordinal >= count)
      fail(HeddleDeviceFailed, "there is no GPU ", ordinal, "; HIP sees ",
           count);

    Properties properties = {};
    check(hip.getProperties(&properties, ordinal), "query the GPU");
    // Features follow, as in "gfx942:sramecc+:xnack-".
    std::string name = readName(properties, hip.chipName);
    known = {"HIP", name.substr(0, name.find(':')), readName(properties, 0),
             {},    query(ProcessorCount),          size_t(query(CacheSize))};
    for (const Chip &chip : chips)
      if (chip.name == known.chip) {
        known.targets = {known.chip};
        known.cacheBytes += chip.infinityCacheBytes;
      }
  }

  const Facts &facts() const final { return known; }
  std::string describe(Status status) const final {
    return hip.describe(Error(status));
  }

  int enter() final {
    int current = 0;
    check(hip.hipGetDevice(&current), "find the current GPU");
    if (current == ordinal)
      return -1;
    check(hip.hipSetDevice(ordinal), "choose the GPU");
    return current;
  }
  void leave(int previous) noexcept final { hip.hipSetDevice(previous); }
  Status exchangeCaptureMode(int &mode) noexcept final {
    auto own = CaptureMode(mode);
    Status status = hip.hipThreadExchangeStreamCaptureMode(&own);
    mode = own;
    return status;
  }
  Status synchronize() final { return hip.hipDeviceSynchronize(); }

  Status allocate(void *&memory, size_t size) final {
    return hip.hipMalloc(&memory, size);
  }
  Status free(void *memory) final { return hip.hipFree(memory); }
  Status allocateMapped(void *&memory, size_t size) final {
    return hip.hipHostMalloc(&memory, size, hostMapped | hostCoherent);
  }
  Status findMapping(void *&onDevice, void *memory) final {
    return hip.hipHostGetDevicePointer(&onDevice, memory, 0);
  }
  Status freeMapped(void *memory) final { return hip.hipHostFree(memory); }
  std::unique_ptr<Loan> lend(size_t size, HeddleStream stream) final {
    return lender.lend(size, stream);
  }
  Status copy(void *to, const void *from, size_t size,
              HeddleStream stream) final {
    return hip.hipMemcpyAsync(to, from, size, CopyByAddress, Stream(stream));
  }
  Status clear(void *memory, size_t size, HeddleStream stream) final {
    return hip.hipMemsetAsync(memory, 0, size, Stream(stream));
  }

  Status createStream(HeddleStream &stream) final {
    Stream made = nullptr;
    Status status = hip.hipStreamCreateWithFlags(&made, streamNonBlocking);
    stream = made;
    return status;
  }
  Status destroyStream(HeddleStream stream) final {
    return hip.hipStreamDestroy(Stream(stream));
  }
  Status synchronize(HeddleStream stream) final {
    return hip.hipStreamSynchronize(Stream(stream));
  }
  Status isCapturing(bool &capturing, HeddleStream stream) final {
    CaptureStatus state = NotCapturing;
    Status status = hip.hipStreamIsCapturing(Stream(stream), &state);
    capturing = state != NotCapturing;
    return status;
  }

  Status createEvent(Event &event, bool timed) final {
    hip::Event made = nullptr;
    Status status =
        hip.hipEventCreateWithFlags(&made, timed ? 0 : eventDisableTiming);
    event = made;
    return status;
  }
  Status destroyEvent(Event event) final {
    return hip.hipEventDestroy(hip::Event(event));
  }
  Status record(Event event, HeddleStream stream) final {
    return hip.hipEventRecord(hip::Event(event), Stream(stream));
  }
  Status waitFor(Event event, HeddleStream stream) final {
    return hip.hipStreamWaitEvent(Stream(stream), hip::Event(event), 0);
  }
  Status query(bool &isDone, Event event) final {
    Status status = hip.hipEventQuery(hip::Event(event));
    isDone = !status;
    return status == NotReady ? 0 : status;
  }
  Status measure(float &milliseconds, Event start, Event end) final {
    return hip.hipEventElapsedTime(&milliseconds, hip::Event(start),
                                   hip::Event(end));
  }

  Status beginCapture(HeddleStream stream) final {
    return hip.hipStreamBeginCapture(Stream(stream),
                                     CaptureMode(relaxedCapture));
  }
  Status endCapture(Graph &graph, HeddleStream stream) final {
    hip::Graph captured = nullptr;
    if (Status status = hip.hipStreamEndCapture(Stream(stream), &captured))
      return status;
    GraphExec made = nullptr;
    Status status =
        hip.hipGraphInstantiate(&made, captured, nullptr, nullptr, 0);
    hip.hipGraphDestroy(captured);
    graph = made;
    return status;
  }
  Status launchGraph(Graph graph, HeddleStream stream) final {
    return hip.hipGraphLaunch(GraphExec(graph), Stream(stream));
  }
  Status destroyGraph(Graph graph) final {
    return hip.hipGraphExecDestroy(GraphExec(graph));
  }

  std::unique_ptr<GpuCode> load(const KernelImage &image) final {
    return loadCode(*this, image);
  }

private:
  int query(Attribute attribute) const {
    int value = 0;
    check(hip.hipDeviceGetAttribute(&value, attribute, ordinal),
          "query the GPU");
    return value;
  }

  const Library &hip = library();
  int ordinal;
  Facts known;
  Lender lender{*this};
};

} // namespace
} // namespace heddle::runtime::hip

std::unique_ptr<heddle::runtime::Gpu> heddle::runtime::openHipGpu(int ordinal) {
  return std::make_unique<hip::HipGpu>(ordinal);
}
