//===- CudaGpu.cpp - An NVIDIA GPU ----------------------------------------===//

#include "CUDA/CudaCode.h"
#include "CUDA/Driver.h"
#include "Failure.h"

#include <mutex>

namespace heddle::runtime::cuda {
namespace {

static_assert(Gpu::relaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);

/// The PTX of `sm_90` runs on that chip alone. That of the others runs on
/// anything from 8.0 on, or 8.9 for `sm_89`, if a block gets the shared memory
/// that they plan with.
std::vector<std::string> targetsOf(int capability, int sharedBytes) {
  std::vector<std::string> targets;
  if (capability == 90)
    targets.emplace_back("sm_90");
  if (capability >= 80 && sharedBytes >= 163 * 1024)
    targets.emplace_back("sm_80");
  if (capability >= 89 && sharedBytes >= 99 * 1024)
    targets.emplace_back("sm_89");
  if (capability >= 80 && sharedBytes >= 99 * 1024)
    targets.emplace_back("sm_86");
  return targets;
}

/// Memory from a pool, allocated and freed in the order of a stream.
class PoolLoan final : public Loan {
public:
  PoolLoan(CUmemoryPool pool, size_t size, CUstream stream) : stream(stream) {
    check(driver().cuMemAllocFromPoolAsync(&memory, size, pool, stream),
          "allocate a launch's tables on the GPU");
  }
  ~PoolLoan() final { cu.cuMemFreeAsync(memory, stream); }

  void *address() const final { return reinterpret_cast<void *>(memory); }

  /// The driver has read pageable memory by the time that a copy returns.
  void fill(std::span<const int64_t> contents) final {
    check(cu.cuMemcpyAsync(memory, CUdeviceptr(contents.data()),
                           contents.size_bytes(), stream),
          "copy a launch's tables to the GPU");
  }

private:
  const Driver &cu = driver();
  CUstream stream;
  CUdeviceptr memory = 0;
};

class CudaGpu final : public Gpu {
public:
  explicit CudaGpu(int ordinal) : ordinal(ordinal) {
    int count = 0;
    check(cu.cuDeviceGetCount(&count), "count the GPUs");
    if (ordinal < 0 || ordinal >= count)
      fail(HeddleDeviceFailed, "there is no GPU ", ordinal,
           "; the NVIDIA driver sees ", count);
    check(cu.cuDeviceGet(&device, ordinal), "open the GPU");
    char model[256] = {};
    check(cu.cuDeviceGetName(model, sizeof model - 1, device), "query the GPU");
    int capability = 10 * query(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     query(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    int shared = query(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    known = {"CUDA",
             "sm_" + std::to_string(capability),
             model,
             targetsOf(capability, shared),
             query(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
             size_t(query(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE))};
  }

  const Facts &facts() const final { return known; }
  std::string describe(Status status) const final {
    return cu.describe(CUresult(status));
  }

  int enter() final {
    // The primary context is the one that frameworks use too.
    std::call_once(retained, [&] {
      check(cu.cuDevicePrimaryCtxRetain(&primary, device),
            "create the CUDA context");
    });
    CUcontext current = nullptr;
    check(cu.cuCtxGetCurrent(&current), "find the CUDA context");
    if (current == primary)
      return -1;
    check(cu.cuCtxPushCurrent(primary), "enter the CUDA context");
    return 0;
  }
  void leave(int) noexcept final {
    CUcontext popped = nullptr;
    cu.cuCtxPopCurrent(&popped);
  }
  Status exchangeCaptureMode(int &mode) noexcept final {
    auto own = CUstreamCaptureMode(mode);
    Status status = cu.cuThreadExchangeStreamCaptureMode(&own);
    mode = own;
    return status;
  }
  Status synchronize() final { return cu.cuCtxSynchronize(); }

  Status allocate(void *&memory, size_t size) final {
    CUdeviceptr made = 0;
    Status status = cu.cuMemAlloc(&made, size);
    memory = reinterpret_cast<void *>(made);
    return status;
  }
  Status free(void *memory) final { return cu.cuMemFree(CUdeviceptr(memory)); }
  Status allocateMapped(void *&memory, size_t size) final {
    return cu.cuMemHostAlloc(&memory, size, CU_MEMHOSTALLOC_DEVICEMAP);
  }
  Status findMapping(void *&onDevice, void *memory) final {
    CUdeviceptr found = 0;
    Status status = cu.cuMemHostGetDevicePointer(&found, memory, 0);
    onDevice = reinterpret_cast<void *>(found);
    return status;
  }
  Status freeMapped(void *memory) final { return cu.cuMemFreeHost(memory); }
  std::unique_ptr<Loan> lend(size_t size, HeddleStream stream) final {
    std::call_once(pooled, [&] { createPool(); });
    return std::make_unique<PoolLoan>(pool, size, CUstream(stream));
  }
  Status copy(void *to, const void *from, size_t size,
              HeddleStream stream) final {
    return cu.cuMemcpyAsync(CUdeviceptr(to), CUdeviceptr(from), size,
                            CUstream(stream));
  }
  Status clear(void *memory, size_t size, HeddleStream stream) final {
    return cu.cuMemsetD8Async(CUdeviceptr(memory), 0, size, CUstream(stream));
  }

  Status createStream(HeddleStream &stream) final {
    CUstream made = nullptr;
    Status status = cu.cuStreamCreate(&made, CU_STREAM_NON_BLOCKING);
    stream = made;
    return status;
  }
  Status destroyStream(HeddleStream stream) final {
    return cu.cuStreamDestroy(CUstream(stream));
  }
  Status synchronize(HeddleStream stream) final {
    return cu.cuStreamSynchronize(CUstream(stream));
  }
  Status isCapturing(bool &capturing, HeddleStream stream) final {
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    Status status = cu.cuStreamIsCapturing(CUstream(stream), &state);
    capturing = state != CU_STREAM_CAPTURE_STATUS_NONE;
    return status;
  }

  Status createEvent(Event &event, bool timed) final {
    CUevent made = nullptr;
    Status status = cu.cuEventCreate(&made, timed ? CU_EVENT_DEFAULT
                                                  : CU_EVENT_DISABLE_TIMING);
    event = made;
    return status;
  }
  Status destroyEvent(Event event) final {
    return cu.cuEventDestroy(CUevent(event));
  }
  Status record(Event event, HeddleStream stream) final {
    return cu.cuEventRecord(CUevent(event), CUstream(stream));
  }
  Status waitFor(Event event, HeddleStream stream) final {
    return cu.cuStreamWaitEvent(CUstream(stream), CUevent(event), 0);
  }
  Status query(bool &isDone, Event event) final {
    CUresult result = cu.cuEventQuery(CUevent(event));
    isDone = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
  }
  Status measure(float &milliseconds, Event start, Event end) final {
    return cu.cuEventElapsedTime(&milliseconds, CUevent(start), CUevent(end));
  }

  Status beginCapture(HeddleStream stream) final {
    return cu.cuStreamBeginCapture(CUstream(stream),
                                   CU_STREAM_CAPTURE_MODE_RELAXED);
  }
  Status endCapture(Graph &graph, HeddleStream stream) final {
    CUgraph captured = nullptr;
    if (Status status = cu.cuStreamEndCapture(CUstream(stream), &captured))
      return status;
    CUgraphExec made = nullptr;
    Status status = cu.cuGraphInstantiateWithFlags(&made, captured, 0);
    cu.cuGraphDestroy(captured);
    graph = made;
    return status;
  }
  Status launchGraph(Graph graph, HeddleStream stream) final {
    return cu.cuGraphLaunch(CUgraphExec(graph), CUstream(stream));
  }
  Status destroyGraph(Graph graph) final {
    return cu.cuGraphExecDestroy(CUgraphExec(graph));
  }

  std::unique_ptr<GpuCode> load(const KernelImage &image) final {
    return loadCode(*this, image);
  }

private:
  int query(CUdevice_attribute attribute) const {
    int value = 0;
    check(cu.cuDeviceGetAttribute(&value, attribute, device), "query the GPU");
    return value;
  }

  void createPool() {
    CUmemPoolProps properties = {};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = ordinal;
    check(cu.cuMemPoolCreate(&pool, &properties), "create a memory pool");
    // Otherwise each wait for the GPU would give the pool's memory back.
    cuuint64_t keep = UINT64_MAX;
    check(cu.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                   &keep),
          "set up a memory pool");
  }

  const Driver &cu = driver();
  int ordinal;
  CUdevice device = 0;
  Facts known;
  std::once_flag retained, pooled;
  CUcontext primary = nullptr;
  CUmemoryPool pool = nullptr;
};

} // namespace
} // namespace heddle::runtime::cuda

std::unique_ptr<heddle::runtime::Gpu>
heddle::runtime::openCudaGpu(int ordinal) {
  return std::make_unique<cuda::CudaGpu>(ordinal);
}
