//===- MockNccl.h - Steers a stand-in for NCCL and RCCL -------------------===//
//
// Its ranks are threads. A group's calls are done when it ends, in host memory,
// and it sums only int32.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_TEST_MOCKNCCL_H
#define HEDDLE_TEST_MOCKNCCL_H

struct MockNccl {
  /// Gets the stream of each call, before that reads its memory.
  void (*onCall)(void *stream);
  /// Each communicator has an asynchronous error.
  bool breaks;
  int aborts;
};

extern "C" MockNccl mockNccl;

#endif // HEDDLE_TEST_MOCKNCCL_H
