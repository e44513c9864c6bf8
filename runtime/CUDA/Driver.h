//===- Driver.h - The CUDA driver, loaded at run time ---------------------===//

#ifndef HEDDLE_RUNTIME_CUDA_DRIVER_H
#define HEDDLE_RUNTIME_CUDA_DRIVER_H

#include <cuda.h>

#include <string>

// The version that cuda.h selects needs a driver for CUDA 12.8.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start,
                                       CUevent end);

// cuda.h renames some of these to a later version of the call, such as
// cuMemAlloc_v2. Members, types and symbols all follow that renaming.
#define HEDDLE_CUDA_FUNCTIONS(X)                                               \
  X(cuCtxGetCurrent)                                                           \
  X(cuCtxPopCurrent)                                                           \
  X(cuCtxPushCurrent)                                                          \
  X(cuCtxSynchronize)                                                          \
  X(cuDeviceGet)                                                               \
  X(cuDeviceGetAttribute)                                                      \
  X(cuDeviceGetCount)                                                          \
  X(cuDeviceGetName)                                                           \
  X(cuDevicePrimaryCtxRetain)                                                  \
  X(cuDriverGetVersion)                                                        \
  X(cuEventCreate)                                                             \
  X(cuEventDestroy)                                                            \
  X(cuEventElapsedTime)                                                        \
  X(cuEventQuery)                                                              \
  X(cuEventRecord)                                                             \
  X(cuFuncGetAttribute)                                                        \
  X(cuFuncSetAttribute)                                                        \
  X(cuGetErrorName)                                                            \
  X(cuGetErrorString)                                                          \
  X(cuGraphDestroy)                                                            \
  X(cuGraphExecDestroy)                                                        \
  X(cuGraphInstantiateWithFlags)                                               \
  X(cuGraphLaunch)                                                             \
  X(cuInit)                                                                    \
  X(cuLaunchKernelEx)                                                          \
  X(cuMemAlloc)                                                                \
  X(cuMemAllocFromPoolAsync)                                                   \
  X(cuMemFree)                                                                 \
  X(cuMemFreeAsync)                                                            \
  X(cuMemFreeHost)                                                             \
  X(cuMemHostAlloc)                                                            \
  X(cuMemHostGetDevicePointer)                                                 \
  X(cuMemPoolCreate)                                                           \
  X(cuMemPoolSetAttribute)                                                     \
  X(cuMemcpyAsync)                                                             \
  X(cuMemsetD8Async)                                                           \
  X(cuModuleGetFunction)                                                       \
  X(cuModuleLoadDataEx)                                                        \
  X(cuModuleUnload)                                                            \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor)                               \
  X(cuStreamBeginCapture)                                                      \
  X(cuStreamCreate)                                                            \
  X(cuStreamDestroy)                                                           \
  X(cuStreamEndCapture)                                                        \
  X(cuStreamIsCapturing)                                                       \
  X(cuStreamSynchronize)                                                       \
  X(cuStreamWaitEvent)                                                         \
  X(cuTensorMapEncodeTiled)                                                    \
  X(cuThreadExchangeStreamCaptureMode)

namespace heddle::runtime::cuda {

struct Driver {
#define HEDDLE_DECLARE(name) decltype(&::name) name = nullptr;
  HEDDLE_CUDA_FUNCTIONS(HEDDLE_DECLARE)
#undef HEDDLE_DECLARE
  /// Such as 12030 for CUDA 12.3.
  int version() const;
  std::string describe(CUresult result) const;
};

/// Loads and starts the driver, or reuses the copy that the process has.
const Driver &driver();

/// Fails with "cannot `action`", the driver's reason, and `detail`.
void check(CUresult result, std::string_view action,
           std::string_view detail = {});

} // namespace heddle::runtime::cuda

#endif // HEDDLE_RUNTIME_CUDA_DRIVER_H
