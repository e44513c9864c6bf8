//===- NcclAbi.h - What is used of nccl.h, which rccl.h has too -----------===//
//
// Building needs neither header. MockNccl.cpp checks this against NCCL's.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_RUNTIME_GPU_NCCLABI_H
#define HEDDLE_RUNTIME_GPU_NCCLABI_H

#include <cstddef>
#include <string_view>

namespace heddle::runtime::nccl {

struct Id {
  char bytes[128];
};

using Communicator = void *;
using Stream = void *;

/// A dtype's code is its index.
constexpr std::string_view dtypes[] = {
    "int8",   "uint8",   "int32",   "uint32",  "int64",
    "uint64", "float16", "float32", "float64", "bfloat16"};
constexpr int byte = 1, sum = 0;

/// Each returns a status, of which 0 is success.
#define HEDDLE_NCCL_FUNCTIONS(X)                                               \
  X(ncclAllGather, const void *, void *, size_t, int, Communicator, Stream)    \
  X(ncclAllReduce, const void *, void *, size_t, int, int, Communicator,       \
    Stream)                                                                    \
  X(ncclCommAbort, Communicator)                                               \
  X(ncclCommGetAsyncError, Communicator, int *)                                \
  X(ncclCommInitRank, Communicator *, int, Id, int)                            \
  X(ncclGetUniqueId, Id *)                                                     \
  X(ncclGroupEnd, void)                                                        \
  X(ncclGroupStart, void)                                                      \
  X(ncclRecv, void *, size_t, int, int, Communicator, Stream)                  \
  X(ncclReduceScatter, const void *, void *, size_t, int, int, Communicator,   \
    Stream)                                                                    \
  X(ncclSend, const void *, size_t, int, int, Communicator, Stream)

} // namespace heddle::runtime::nccl

#endif // HEDDLE_RUNTIME_GPU_NCCLABI_H
