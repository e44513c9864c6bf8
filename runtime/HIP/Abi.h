//===- Abi.h - The part of HIP's interface that is used -------------------===//
//
// Building needs no ROCm, so these are declared here. They hold for HIP 5, 6
// and 7: test/unit/Runtime/HipAbiTest.cpp compares each with the real headers.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_RUNTIME_HIP_ABI_H
#define HEDDLE_RUNTIME_HIP_ABI_H

#include <cstddef>

namespace heddle::runtime::hip {

enum Error : int {
  Success = 0,
  InvalidDevice = 101,
  NoDevice = 100,
  NotReady = 600
};
enum Attribute : int { CacheSize = 19, ProcessorCount = 63 };
enum CaptureMode : int {};
enum CaptureStatus : int { NotCapturing = 0 };
enum CopyKind : int { CopyByAddress = 4 };

constexpr unsigned streamNonBlocking = 1, eventDisableTiming = 2,
                   hostMapped = 2, hostCoherent = 0x40000000;

using Event = struct EventState *;
using Function = struct FunctionState *;
using Graph = struct GraphState *;
using GraphExec = struct GraphExecState *;
using Module = struct ModuleState *;
using Node = struct NodeState *;
using Stream = struct StreamState *;

/// No call but the one for all properties gives a chip's name. HIP 6 laid them
/// out anew, and gave that call another symbol.
struct alignas(8) Properties {
  static constexpr size_t nameSize = 256;
  static constexpr size_t chipNameBefore6 = 396, chipNameFrom6 = 1160;

  char bytes[1472];
};

// The name, the result, then the parameters.
// clang-format off
#define HEDDLE_HIP_FUNCTIONS(X)                                                \
  X(hipDeviceGetAttribute, Error, int *, Attribute, int)                       \
  X(hipDeviceSynchronize, Error)                                               \
  X(hipEventCreateWithFlags, Error, Event *, unsigned)                         \
  X(hipEventDestroy, Error, Event)                                             \
  X(hipEventElapsedTime, Error, float *, Event, Event)                         \
  X(hipEventQuery, Error, Event) \
  X(hipEventRecord, Error, Event, Stream)                                      \
  X(hipFree, Error, void *)                                                    \
  X(hipGetDevice, Error, int *)                                                \
  X(hipGetDeviceCount, Error, int *)                                           \
  X(hipGetErrorName, const char *, Error)                                      \
  X(hipGetErrorString, const char *, Error)                                    \
  X(hipGetLastError, Error)                                                    \
  X(hipGraphDestroy, Error, Graph)                                             \
  X(hipGraphExecDestroy, Error, GraphExec)                                     \
  X(hipGraphInstantiate, Error, GraphExec *, Graph, Node *, char *, size_t)    \
  X(hipGraphLaunch, Error, GraphExec, Stream)                                  \
  X(hipHostFree, Error, void *)                                                \
  X(hipHostGetDevicePointer, Error, void **, void *, unsigned)                 \
  X(hipHostMalloc, Error, void **, size_t, unsigned)                           \
  X(hipMalloc, Error, void **, size_t)                                         \
  X(hipMemcpyAsync, Error, void *, const void *, size_t, CopyKind, Stream)     \
  X(hipMemsetAsync, Error, void *, int, size_t, Stream)                        \
  X(hipModuleGetFunction, Error, Function *, Module, const char *)             \
  X(hipModuleLaunchKernel, Error, Function, unsigned, unsigned, unsigned,      \
    unsigned, unsigned, unsigned, unsigned, Stream, void **, void **)          \
  X(hipModuleLoadData, Error, Module *, const void *)                          \
  X(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, Error, int *,          \
    Function, int, size_t)                                                     \
  X(hipModuleUnload, Error, Module)                                            \
  X(hipSetDevice, Error, int)                                                  \
  X(hipStreamBeginCapture, Error, Stream, CaptureMode)                         \
  X(hipStreamCreateWithFlags, Error, Stream *, unsigned)                       \
  X(hipStreamDestroy, Error, Stream)                                           \
  X(hipStreamEndCapture, Error, Stream, Graph *)                               \
  X(hipStreamIsCapturing, Error, Stream, CaptureStatus *)                      \
  X(hipStreamSynchronize, Error, Stream)                                       \
  X(hipStreamWaitEvent, Error, Stream, Event, unsigned)                        \
  X(hipThreadExchangeStreamCaptureMode, Error, CaptureMode *)
// clang-format on

struct Functions {
#define HEDDLE_DECLARE(name, result, ...) result (*name)(__VA_ARGS__) = nullptr;
  HEDDLE_HIP_FUNCTIONS(HEDDLE_DECLARE)
#undef HEDDLE_DECLARE

  Error (*getProperties)(Properties *, int) = nullptr;
  /// hipModuleLaunchCooperativeKernel, which is null before HIP 5.5.
  Error (*launchCooperative)(Function, unsigned, unsigned, unsigned, unsigned,
                             unsigned, unsigned, unsigned, Stream,
                             void **) = nullptr;
};

} // namespace heddle::runtime::hip

#endif // HEDDLE_RUNTIME_HIP_ABI_H
