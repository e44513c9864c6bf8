//===- MockHip.cpp - A stand-in for HIP -----------------------------------===//

#include "MockHip.h"
#include "MockStreams.h"

#include <hip/hip_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <elf.h>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

MockHip mockHip;
MockStreams mockHipStreams;
const int mockHipVersion = HIP_VERSION_MAJOR;

struct ihipModule_t {
  uint64_t device;
  /// The words that each kernel takes.
  std::map<std::string, uint64_t> kernels;
};

namespace {

struct Chip {
  const char *name;
  /// EF_AMDGPU_MACH in a code object's flags.
  unsigned machine;
};
constexpr Chip chips[] = {{"gfx942:sramecc+:xnack-", 0x4c},
                          {"gfx1100", 0x41},
                          {"gfx90a:sramecc+:xnack-", 0x3f},
                          {"gfx950:sramecc+:xnack-", 0x4f}};
constexpr int processors = 304, occupancy = 2;

hipStreamCaptureMode captureMode = hipStreamCaptureModeGlobal;
std::vector<std::function<void()>> queued, captured;
/// What has been allocated, by address: its size, and whether it is pinned.
std::map<const char *, std::pair<size_t, bool>> allocated;
uintptr_t lastHandle = 0x100;
uint64_t lastBlocks = 0;
MockStreams &streams = mockHipStreams;

/// As in HIP 7, an error is kept until it is asked for.
hipError_t require(bool condition, hipError_t error = hipErrorInvalidValue) {
  if (condition)
    return hipSuccess;
  mockHip.lastError = error;
  return error;
}

hipError_t forbidIf(bool endsCapture) {
  mockHip.captureBroken |= endsCapture;
  return require(!endsCapture, hipErrorStreamCaptureUnsupported);
}

hipError_t unsafeCall() {
  return forbidIf(mockHip.capturing &&
                  captureMode != hipStreamCaptureModeRelaxed);
}

bool isCapturing(hipStream_t stream) {
  return (stream && uintptr_t(stream) == mockHip.capturing) ||
         streams.isCapturing(stream);
}

hipError_t finish(bool endsCapture) {
  std::scoped_lock lock(MockStreams::mutex);
  if (hipError_t error = forbidIf(endsCapture))
    return error;
  ++mockHip.waits;
  for (const auto &work : std::exchange(queued, {}))
    work();
  return hipSuccess;
}

hipError_t enqueue(hipStream_t stream, std::function<void()> work) {
  std::scoped_lock lock(MockStreams::mutex);
  (streams.isCapturing(stream) ? streams.building
   : isCapturing(stream)       ? captured
                               : queued)
      .push_back(std::move(work));
  return hipSuccess;
}

/// Large blocks are left untouched, so that they take no time.
constexpr size_t touchedBytes = 4 << 20;

hipError_t allocate(void **memory, size_t size, bool pinned) {
  if (hipError_t error = unsafeCall())
    return error;
  if (size > size_t(1) << 32 || posix_memalign(memory, 256, size))
    return require(false, hipErrorOutOfMemory);
  std::memset(*memory, 0xcd, std::min(size, touchedBytes));
  allocated[static_cast<char *>(*memory)] = {size, pinned};
  ++mockHip.allocations;
  return hipSuccess;
}

bool isAllocated(const void *memory, size_t size) {
  const auto *start = static_cast<const char *>(memory);
  auto after = allocated.upper_bound(start);
  if (after == allocated.begin())
    return false;
  auto [base, block] = *--after;
  return start + size <= base + block.first;
}

hipError_t release(void *memory, bool pinned) {
  if (hipError_t error = mockHip.capturing ? unsafeCall() : finish(false))
    return error;
  auto found = allocated.find(static_cast<char *>(memory));
  if (found == allocated.end() || found->second.second != pinned)
    return require(false);
  allocated.erase(found);
  std::free(memory);
  --mockHip.allocations;
  return hipSuccess;
}

template <typename Handle>
hipError_t create(Handle *handle) {
  std::scoped_lock lock(MockStreams::mutex);
  *handle = reinterpret_cast<Handle>(++lastHandle);
  ++mockHip.handles;
  return hipSuccess;
}

hipError_t destroy() { return require(mockHip.handles--); }

/// Each kernel has a descriptor, whose third field is its parameters' size.
hipError_t readCodeObject(const char *bytes, ihipModule_t &module) {
  constexpr int hsa = 64, version5 = 3;
  if (!bytes || std::strncmp(bytes, ELFMAG, SELFMAG) != 0)
    return require(false, hipErrorInvalidImage);
  const auto &header = *reinterpret_cast<const Elf64_Ehdr *>(bytes);
  if (header.e_machine != EM_AMDGPU || header.e_type != ET_DYN ||
      header.e_ident[EI_OSABI] != hsa ||
      header.e_ident[EI_ABIVERSION] != version5)
    return require(false, hipErrorInvalidImage);
  if ((header.e_flags & 0xff) != chips[module.device].machine)
    return require(false, hipErrorNoBinaryForGpu);

  std::span sections(
      reinterpret_cast<const Elf64_Shdr *>(bytes + header.e_shoff),
      header.e_shnum);
  for (const Elf64_Shdr &table : sections) {
    if (table.sh_type != SHT_DYNSYM)
      continue;
    for (const Elf64_Sym &symbol :
         std::span(reinterpret_cast<const Elf64_Sym *>(bytes + table.sh_offset),
                   table.sh_size / sizeof(Elf64_Sym))) {
      std::string name =
          bytes + sections[table.sh_link].sh_offset + symbol.st_name;
      if (!name.ends_with(".kd"))
        continue;
      const Elf64_Shdr &home = sections[symbol.st_shndx];
      const auto *descriptor = reinterpret_cast<const uint32_t *>(
          bytes + home.sh_offset + (symbol.st_value - home.sh_addr));
      module.kernels[name.substr(0, name.size() - 3)] = descriptor[2] / 8;
    }
  }
  return hipSuccess;
}

hipError_t launch(hipFunction_t function, dim3 grid, dim3 block,
                  unsigned sharedBytes, hipStream_t stream, void **parameters,
                  bool cooperative) {
  uint64_t blocks = grid.x, threads = block.x;
  if (!blocks || blocks > INT32_MAX || !threads || threads > 1024 ||
      blocks * threads > UINT32_MAX)
    return require(false, hipErrorInvalidConfiguration);
  if (grid.y * grid.z * block.y * block.z != 1 || sharedBytes)
    return require(false);
  if (cooperative && blocks > uint64_t{processors} * occupancy)
    return require(false, hipErrorCooperativeLaunchTooLarge);
  if (hipError_t error = forbidIf(cooperative && isCapturing(stream)))
    return error;

  mockHip.stream = uintptr_t(stream);
  mockHip.threads = threads;
  mockHip.device = mockHip.currentDevice;
  mockHip.cooperative = cooperative;
  lastBlocks = blocks;
  streams.launch(stream);
  std::vector<uint64_t> words(*reinterpret_cast<uint64_t *>(function));
  for (uint64_t &word : words)
    word = *static_cast<const uint64_t *>(*parameters++);
  return enqueue(stream, [words, blocks] {
    if (mockHip.kernel)
      mockHip.kernel(words.data(), words.size(), blocks);
  });
}

} // namespace

void mockHipReplay() {
  queued.insert(queued.end(), captured.begin(), captured.end());
}

void mockHipDropGraph() { captured.clear(); }

// The headers name these parameters in their own style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

hipError_t hipGetLastError() {
  return hipError_t(std::exchange(mockHip.lastError, 0));
}

const char *hipGetErrorName(hipError_t error) {
  return error == hipErrorOutOfMemory    ? "hipErrorOutOfMemory"
         : error == hipErrorInvalidImage ? "hipErrorInvalidImage"
                                         : "hipErrorUnknown";
}

const char *hipGetErrorString(hipError_t) { return "refused"; }

hipError_t hipGetDeviceCount(int *count) {
  *count = std::size(chips);
  return hipSuccess;
}

/// From HIP 6 on, the header renames both this and its structure.
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  std::memset(properties, '?', sizeof *properties);
  std::strncpy(properties->name, "Stand-in", sizeof properties->name);
  std::strncpy(properties->gcnArchName, chips[device].name,
               sizeof properties->gcnArchName);
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute,
                                 int) {
  *value = attribute == hipDeviceAttributeMultiprocessorCount ? processors
           : attribute == hipDeviceAttributeL2CacheSize       ? 4096
                                                              : 0;
  return require(*value);
}

hipError_t hipGetDevice(int *device) {
  *device = int(mockHip.currentDevice);
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  mockHip.currentDevice = device;
  return require(size_t(device) < std::size(chips), hipErrorInvalidDevice);
}

hipError_t hipDeviceSynchronize() { return finish(mockHip.capturing); }

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  std::swap(*mode, captureMode);
  return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
  return flags == hipStreamNonBlocking ? create(stream) : require(false);
}

hipError_t hipStreamDestroy(hipStream_t) { return destroy(); }

hipError_t hipStreamSynchronize(hipStream_t stream) {
  hipError_t error = unsafeCall();
  return error ? error : finish(isCapturing(stream));
}

hipError_t hipStreamIsCapturing(hipStream_t stream,
                                hipStreamCaptureStatus *status) {
  *status = isCapturing(stream) ? hipStreamCaptureStatusActive
                                : hipStreamCaptureStatusNone;
  return hipSuccess;
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event,
                              unsigned flags) {
  mockHip.waitingStream = uintptr_t(stream);
  return flags ? require(false) : forbidIf(!streams.wait(stream, event));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode) {
  return forbidIf(!streams.beginCapture(stream));
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
  *graph = reinterpret_cast<hipGraph_t>(streams.endCapture(stream));
  return require(*graph, hipErrorStreamCaptureUnjoined);
}

hipError_t hipGraphInstantiate(hipGraphExec_t *made, hipGraph_t graph,
                               hipGraphNode_t *, char *, size_t) {
  *made = reinterpret_cast<hipGraphExec_t>(streams.instantiate(graph));
  return hipSuccess;
}

hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t stream) {
  mockHip.stream = uintptr_t(stream);
  streams.replay(graph, queued);
  return forbidIf(isCapturing(stream));
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  streams.destroy(graph);
  return hipSuccess;
}

hipError_t hipGraphExecDestroy(hipGraphExec_t graph) {
  streams.destroy(graph);
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
  // An event's last bit says whether it can time.
  lastHandle += (lastHandle + 1) % 2 == (flags == hipEventDisableTiming);
  return create(event);
}

hipError_t hipEventDestroy(hipEvent_t) { return destroy(); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  streams.record(event, stream);
  return require(event);
}

hipError_t hipEventQuery(hipEvent_t event) {
  return streams.isStuck(event) ? hipErrorNotReady : finish(false);
}

/// A launch takes a millisecond for each block.
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start,
                               hipEvent_t end) {
  *milliseconds = float(lastBlocks);
  return queued.empty() ? require(uintptr_t(start) & uintptr_t(end) & 1)
                        : hipErrorNotReady;
}

hipError_t hipMalloc(void **memory, size_t size) {
  return allocate(memory, size, false);
}

hipError_t hipFree(void *memory) { return release(memory, false); }

hipError_t hipHostMalloc(void **memory, size_t size, unsigned flags) {
  return flags == (hipHostMallocMapped | hipHostMallocCoherent)
             ? allocate(memory, size, true)
             : require(false);
}

hipError_t hipHostFree(void *memory) { return release(memory, true); }

hipError_t hipHostGetDevicePointer(void **mapped, void *memory,
                                   unsigned flags) {
  *mapped = memory;
  return require(!flags && isAllocated(memory, 1));
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t size,
                          hipMemcpyKind kind, hipStream_t stream) {
  if (hipError_t error = require(kind == hipMemcpyDefault))
    return error;
  return enqueue(stream, [=] { std::memcpy(to, from, size); });
}

hipError_t hipMemsetAsync(void *to, int value, size_t size,
                          hipStream_t stream) {
  if (hipError_t error = require(isAllocated(to, size)))
    return error;
  mockHip.largestClear = std::max(mockHip.largestClear, size);
  return enqueue(stream,
                 [=] { std::memset(to, value, std::min(size, touchedBytes)); });
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  ihipModule_t loaded = {mockHip.currentDevice, {}};
  if (mockHip.words)
    loaded.kernels["k"] = mockHip.words;
  else if (hipError_t error =
               readCodeObject(static_cast<const char *>(image), loaded))
    return error;
  *module = new ihipModule_t(loaded);
  ++mockHip.modules;
  return unsafeCall();
}

hipError_t hipModuleUnload(hipModule_t module) {
  if (hipError_t error =
          require(queued.empty() && module->device == mockHip.currentDevice))
    return error;
  delete module;
  --mockHip.modules;
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module,
                                const char *name) {
  auto found = module->kernels.find(name);
  if (found == module->kernels.end())
    return require(false, hipErrorNotFound);
  *function = reinterpret_cast<hipFunction_t>(&found->second);
  return hipSuccess;
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
    int *blocks, hipFunction_t, int threads, size_t sharedBytes) {
  *blocks = threads <= 1024 ? occupancy : 0;
  return require(!sharedBytes);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gridX,
                                 unsigned gridY, unsigned gridZ,
                                 unsigned blockX, unsigned blockY,
                                 unsigned blockZ, unsigned sharedBytes,
                                 hipStream_t stream, void **parameters,
                                 void **extra) {
  if (hipError_t error = require(!extra))
    return error;
  return launch(function, {gridX, gridY, gridZ}, {blockX, blockY, blockZ},
                sharedBytes, stream, parameters, false);
}

#if HIP_VERSION >= 50500000
hipError_t hipModuleLaunchCooperativeKernel(
    hipFunction_t function, unsigned gridX, unsigned gridY, unsigned gridZ,
    unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
    hipStream_t stream, void **parameters) {
  return launch(function, {gridX, gridY, gridZ}, {blockX, blockY, blockZ},
                sharedBytes, stream, parameters, true);
}
#endif

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
