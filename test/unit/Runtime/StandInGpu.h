//===- StandInGpu.h - The driver that a test program is built with --------===//

#ifndef HEDDLE_TEST_RUNTIME_STANDINGPU_H
#define HEDDLE_TEST_RUNTIME_STANDINGPU_H

#include "MockStreams.h"
#include "StandInKernels.h"
#include "Support.h"

#ifdef __HIP_PLATFORM_AMD__
#include "MockHip.h"
#else
#include "MockCuda.h"
#endif

namespace heddle::test {

/// What each launch calls.
inline void (*kernel)(const uint64_t *);

/// Of `add`: its parameters, and the grid.
constexpr int adderWords = 13;

#ifdef __HIP_PLATFORM_AMD__
inline MockHip &driver = mockHip;
inline MockStreams &streams = mockHipStreams;
constexpr HeddleDeviceKind gpuKind = HeddleDeviceHip;
constexpr const char *gpuTarget = "gfx942";
constexpr auto replayCallersGraph = mockHipReplay, dropGraph = mockHipDropGraph;
#else
inline MockCuda &driver = mockCuda;
inline MockStreams &streams = mockCudaStreams;
constexpr HeddleDeviceKind gpuKind = HeddleDeviceCuda;
constexpr const char *gpuTarget = "sm_90";
constexpr auto replayCallersGraph = mockCudaReplay,
               dropGraph = mockCudaDropGraph;
#endif

/// Makes the image's code `add`, with so many words.
inline void setCode([[maybe_unused]] Image &image, int words = adderWords) {
  kernel = add;
  driver.kernel = [](const uint64_t *all, auto...) { kernel(all); };
#ifdef __HIP_PLATFORM_AMD__
  driver.words = words + 2;
#else
  image.setPtx(words);
#endif
}

} // namespace heddle::test

#endif // HEDDLE_TEST_RUNTIME_STANDINGPU_H
