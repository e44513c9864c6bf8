//===- MockCuda.cpp - A stand-in for the CUDA driver ----------------------===//

#include "MockCuda.h"
#include "MockStreams.h"

#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#undef cuEventElapsedTime

MockCuda mockCuda;
MockStreams mockCudaStreams;

struct CUfunc_st {
  std::string ptx;
  std::vector<size_t> parameterSizes = {};
  unsigned sharedLimit = 48 * 1024;
};

namespace {

thread_local std::vector<CUcontext> contexts;
thread_local CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;
std::vector<std::function<void()>> queued, captured;
/// The size of each block of pinned memory.
std::map<const char *, size_t> pinned;
struct Chip {
  int major, minor, sharedKiB;
};
constexpr Chip chips[] = {{9, 0, 227}, {7, 5, 64}, {8, 0, 163},  {8, 6, 99},
                          {8, 7, 163}, {8, 9, 99}, {10, 0, 227}, {12, 0, 99}};
constexpr int processors = 132, occupancy = 2;
uintptr_t lastHandle = 0x100;
MockStreams &streams = mockCudaStreams;

CUresult require(bool condition, CUresult error = CUDA_ERROR_INVALID_VALUE) {
  return condition ? CUDA_SUCCESS : error;
}

CUresult needContext() {
  return require(!contexts.empty(), CUDA_ERROR_INVALID_CONTEXT);
}

CUresult forbidIf(bool endsCapture) {
  mockCuda.captureBroken |= endsCapture;
  return endsCapture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : needContext();
}

CUresult unsafeCall() {
  return forbidIf(mockCuda.capturing &&
                  captureMode != CU_STREAM_CAPTURE_MODE_RELAXED);
}

bool isCapturing(CUstream stream) {
  return (stream && uintptr_t(stream) == mockCuda.capturing) ||
         streams.isCapturing(stream);
}

CUresult finish(bool endsCapture) {
  std::scoped_lock lock(MockStreams::mutex);
  if (CUresult error = forbidIf(endsCapture))
    return error;
  for (const auto &work : queued)
    work();
  queued.clear();
  return CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
  std::scoped_lock lock(MockStreams::mutex);
  (streams.isCapturing(stream) ? streams.building
   : isCapturing(stream)       ? captured
                               : queued)
      .push_back(std::move(work));
  return needContext();
}

void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

CUresult allocate(void **memory, size_t size) {
  if (CUresult error = size ? unsafeCall() : CUDA_ERROR_INVALID_VALUE)
    return error;
  if (size > size_t(1) << 32 || posix_memalign(memory, 256, size))
    return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(*memory, 0xcd, size);
  ++mockCuda.allocations;
  return CUDA_SUCCESS;
}

CUresult release(void *memory) {
  if (CUresult error = mockCuda.capturing ? unsafeCall() : finish(false))
    return error;
  std::free(memory);
  --mockCuda.allocations;
  return CUDA_SUCCESS;
}

template <typename Handle>
CUresult create(Handle *handle) {
  std::scoped_lock lock(MockStreams::mutex);
  *handle = reinterpret_cast<Handle>(++lastHandle);
  return needContext();
}

} // namespace

void mockCudaReplay() {
  queued.insert(queued.end(), captured.begin(), captured.end());
}

void mockCudaDropGraph() { captured.clear(); }

CUresult cuDriverGetVersion(int *version) {
  *version = int(mockCuda.driverVersion);
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) { return require(flags == 0); }

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == CUDA_ERROR_INVALID_PTX ? "CUDA_ERROR_INVALID_PTX"
                                            : nullptr;
  return require(*name);
}

CUresult cuGetErrorString(CUresult, const char **text) {
  *text = "refused";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = std::size(chips);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return require(size_t(ordinal) < std::size(chips), CUDA_ERROR_INVALID_DEVICE);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    *value = chips[device].major;
    return CUDA_SUCCESS;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    *value = chips[device].minor;
    return CUDA_SUCCESS;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    *value = chips[device].sharedKiB * 1024;
    return CUDA_SUCCESS;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    *value = processors;
    return CUDA_SUCCESS;
  case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
    *value = 4096;
    return CUDA_SUCCESS;
  default:
    return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
  std::strncpy(name, "Stand-in", size);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = reinterpret_cast<CUcontext>(uintptr_t(device) + 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = contexts.empty() ? nullptr : contexts.back();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  contexts.push_back(context);
  mockCuda.contextDepth = contexts.size();
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (CUresult error = needContext())
    return error;
  *context = contexts.back();
  contexts.pop_back();
  mockCuda.contextDepth = contexts.size();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() { return finish(mockCuda.capturing); }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  std::swap(*mode, captureMode);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned) { return create(stream); }
CUresult cuStreamDestroy(CUstream) { return needContext(); }
CUresult cuEventCreate(CUevent *event, unsigned) { return create(event); }
CUresult cuEventDestroy(CUevent) { return needContext(); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  streams.record(event, stream);
  return needContext();
}

CUresult cuEventQuery(CUevent event) {
  return streams.isStuck(event) ? CUDA_ERROR_NOT_READY : finish(false);
}

/// A launch takes a millisecond for each block.
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent, CUevent) {
  *milliseconds = float(mockCuda.blocks);
  return require(queued.empty(), CUDA_ERROR_NOT_READY);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  mockCuda.waitingStream = uintptr_t(stream);
  return forbidIf(!streams.wait(stream, event));
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return forbidIf(!streams.beginCapture(stream));
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  *graph = reinterpret_cast<CUgraph>(streams.endCapture(stream));
  return require(*graph, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph,
                                     unsigned long long) {
  *made = reinterpret_cast<CUgraphExec>(streams.instantiate(graph));
  return needContext();
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  mockCuda.stream = uintptr_t(stream);
  streams.replay(graph, queued);
  return forbidIf(isCapturing(stream));
}

CUresult cuGraphDestroy(CUgraph graph) {
  streams.destroy(graph);
  return needContext();
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  streams.destroy(graph);
  return needContext();
}

CUresult cuStreamSynchronize(CUstream stream) {
  return finish(isCapturing(stream));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  *status = isCapturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                : CU_STREAM_CAPTURE_STATUS_NONE;
  return needContext();
}

CUresult cuMemAlloc(CUdeviceptr *memory, size_t size) {
  void *host = nullptr;
  CUresult result = allocate(&host, size);
  *memory = CUdeviceptr(host);
  return result;
}

CUresult cuMemFree(CUdeviceptr memory) {
  return release(reinterpret_cast<void *>(memory));
}

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
  if (CUresult error = flags & CU_MEMHOSTALLOC_DEVICEMAP
                           ? allocate(memory, size)
                           : CUDA_ERROR_INVALID_VALUE)
    return error;
  std::scoped_lock lock(MockStreams::mutex);
  pinned[static_cast<char *>(*memory)] = size;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
  std::scoped_lock lock(MockStreams::mutex);
  pinned.erase(static_cast<char *>(memory));
  return release(memory);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *mapped, void *memory,
                                   unsigned flags) {
  std::scoped_lock lock(MockStreams::mutex);
  const auto *address = static_cast<char *>(memory);
  auto after = pinned.upper_bound(address);
  if (flags || after == pinned.begin())
    return CUDA_ERROR_INVALID_VALUE;
  auto [base, size] = *--after;
  *mapped = CUdeviceptr(memory);
  return require(address < base + size);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
    return CUDA_ERROR_INVALID_VALUE;
  return create(pool);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute,
                               void *) {
  return require(pool && attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *memory, size_t size,
                                 CUmemoryPool pool, CUstream stream) {
  if (CUresult error = forbidIf(isCapturing(stream)))
    return error;
  return pool ? cuMemAlloc(memory, size) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFreeAsync(CUdeviceptr memory, CUstream stream) {
  if (CUresult error = unsafeCall())
    return error;
  return enqueue(stream, [=] {
    std::free(pointer(memory));
    --mockCuda.allocations;
  });
}

/// The source is read at once, as pageable memory is. A graph would read it at
/// each replay.
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size,
                       CUstream stream) {
  CUresult result = finish(isCapturing(stream));
  std::memcpy(pointer(to), pointer(from), size);
  return result;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size,
                         CUstream stream) {
  return enqueue(stream, [=] { std::memset(pointer(to), value, size); });
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  std::string ptx = static_cast<const char *>(image);
  if (ptx.find(".entry") == std::string::npos) {
    const char message[] = "no entry here";
    for (unsigned i = 0; i < count; ++i)
      if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
        std::memcpy(values[i], message, sizeof message);
    return CUDA_ERROR_INVALID_PTX;
  }
  *module = reinterpret_cast<CUmodule>(new CUfunc_st{ptx});
  ++mockCuda.modules;
  return unsafeCall();
}

CUresult cuModuleUnload(CUmodule module) {
  delete reinterpret_cast<CUfunction>(module);
  --mockCuda.modules;
  return require(queued.empty());
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  *function = reinterpret_cast<CUfunction>(module);
  const std::string &ptx = (*function)->ptx;
  size_t at = ptx.find(std::string(".entry ") + name + "(");
  if (at == std::string::npos)
    return CUDA_ERROR_NOT_FOUND;
  for (size_t end = ptx.find(')', at); (at = ptx.find(".param", at)) < end;) {
    at = ptx.find_first_of(",)[", at);
    (*function)->parameterSizes.push_back(
        ptx[at] == '[' ? std::stoul(ptx.substr(at + 1, 8)) : 8);
  }
  return needContext();
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                            int value) {
  function->sharedLimit = value;
  return require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
                 value <= 227 * 1024);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute,
                            CUfunction) {
  *value = int(mockCuda.registers);
  return require(attribute == CU_FUNC_ATTRIBUTE_NUM_REGS);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks,
                                                     CUfunction function, int,
                                                     size_t sharedBytes) {
  *blocks = sharedBytes <= function->sharedLimit ? occupancy : 0;
  return needContext();
}

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
    void *address, const cuuint64_t *extents, const cuuint64_t *strides,
    const cuuint32_t *box, const cuuint32_t *steps,
    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  MockTensorMap map = {};
  map.address = uintptr_t(address);
  map.rank = rank;
  constexpr uint8_t sizes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  map.type = type;
  map.elementBytes = sizes[type];
  map.swizzleBytes = swizzle ? 16 << swizzle : 0;
  unsigned row = box[0] * map.elementBytes;
  bool valid = uintptr_t(result) % 64 == 0 && map.address % 16 == 0 &&
               rank >= 1 && rank <= 5 && row % 16 == 0 &&
               (!swizzle || row <= map.swizzleBytes) && !interleave && !fill;
  for (unsigned i = 0; valid && i < rank; ++i) {
    map.extents[i] = extents[i];
    map.box[i] = box[i];
    valid = extents[i] >= 1 && extents[i] <= uint64_t(1) << 32 && box[i] >= 1 &&
            box[i] <= 256 && steps[i] == 1;
    if (i + 1 < rank) {
      map.strides[i] = strides[i];
      valid &= strides[i] % 16 == 0 && strides[i] < uint64_t(1) << 40;
    }
  }
  *result = {};
  std::memcpy(result, &map, sizeof map);
  ++mockCuda.mapsEncoded;
  return valid ? needContext() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **parameters, void **extra) {
  const auto &[gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, stream,
               attributes, attributeCount] = *config;
  mockCuda.stream = uintptr_t(stream);
  mockCuda.blocks = uint64_t(gridX) * gridY * gridZ;
  mockCuda.threads = uint64_t(blockX) * blockY * blockZ;
  mockCuda.sharedBytes = sharedBytes;
  if (!mockCuda.blocks || gridX > INT32_MAX || gridY > 65535 || gridZ > 65535 ||
      !mockCuda.threads || mockCuda.threads > 1024 || extra ||
      sharedBytes > function->sharedLimit)
    return CUDA_ERROR_INVALID_VALUE;

  mockCuda.cooperative = mockCuda.startsEarly = 0;
  for (const CUlaunchAttribute &each : std::span(attributes, attributeCount)) {
    if (each.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
      mockCuda.cooperative = each.value.cooperative;
    else if (each.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      mockCuda.startsEarly = each.value.programmaticStreamSerializationAllowed;
    else
      return CUDA_ERROR_INVALID_VALUE;
  }
  if (mockCuda.cooperative &&
      mockCuda.blocks > uint64_t{processors} * occupancy)
    return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  if (CUresult error = forbidIf(mockCuda.startsEarly && isCapturing(stream) &&
                                mockCuda.driverVersion < 12030))
    return error;

  ++mockCuda.launches;
  streams.launch(stream);
  if (mockCuda.discards)
    return CUDA_SUCCESS;
  std::vector<uint64_t> words;
  for (size_t size : function->parameterSizes) {
    const auto *parameter = static_cast<const uint64_t *>(*parameters++);
    words.insert(words.end(), parameter, parameter + size / 8);
  }
  return enqueue(stream, [words] {
    if (mockCuda.kernel)
      mockCuda.kernel(words.data(), words.size());
  });
}
