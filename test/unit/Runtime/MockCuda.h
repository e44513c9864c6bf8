//===- MockCuda.h - Steers a stand-in for the CUDA driver -----------------===//
//
// The stand-in refuses what cuda.h says the driver refuses. It runs no PTX: a
// launch is queued until someone waits for it, and then calls `kernel`.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_TEST_MOCKCUDA_H
#define HEDDLE_TEST_MOCKCUDA_H

#include <cstdint>

/// What the stand-in writes in a CUtensorMap.
struct MockTensorMap {
  uint64_t address, extents[5], strides[4];
  uint32_t box[5];
  uint8_t rank, elementBytes, swizzleBytes, type;
};

struct MockCuda {
  /// Gets the parameters end to end, as the PTX declares them.
  void (*kernel)(const uint64_t *parameters, uint64_t words);
  /// Of the last launch.
  uint64_t stream, blocks, threads, sharedBytes;
  uint64_t launches, mapsEncoded, allocations, modules, contextDepth;
  /// The last stream that was made to wait for an event.
  uint64_t waitingStream;
  /// If not 0, the stream under capture.
  uint64_t capturing;
  /// Set by a call that would have ended the capture with an error.
  uint64_t captureBroken;
  /// What the driver's compiler gives each thread.
  uint64_t registers = 168;
  uint64_t driverVersion = 13000;
  /// The attributes of the last launch.
  uint64_t cooperative, startsEarly;
  /// Launches are only counted, so that the host's share can be timed.
  uint64_t discards;
};

extern "C" {
/// Its devices have compute capabilities 9.0, 7.5, 8.0, 8.6, 8.7, 8.9, 10.0 and
/// 12.0. Each holds 2 blocks on each of 132 processors.
extern MockCuda mockCuda;

/// Queues the captured launches once more.
void mockCudaReplay();

void mockCudaDropGraph();
}

#endif // HEDDLE_TEST_MOCKCUDA_H
