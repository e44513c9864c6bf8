//===- MockNccl.cpp - A stand-in for NCCL and RCCL, from nccl.h -----------===//

#include "MockNccl.h"
#include "GPU/NcclAbi.h"

#include <nccl.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

MockNccl mockNccl;

struct ncclComm {
  int id, rank, size;
};

namespace {

namespace ours = heddle::runtime::nccl;
using ours::Communicator;
using ours::Id;
using ours::Stream;

/// What a call passes for a type: enums are ints, and all pointers are alike.
template <typename Type>
using Passed = std::conditional_t<
    std::is_pointer_v<Type>, void *,
    std::conditional_t<
        std::is_enum_v<Type>, int,
        std::conditional_t<std::is_same_v<Type, ncclUniqueId>, Id, Type>>>;

template <typename Result, typename... Parameters>
auto erase(Result (*)(Parameters...))
    -> Passed<Result> (*)(Passed<Parameters>...);

#define CHECK(name, ...)                                                       \
  static_assert(                                                               \
      std::is_same_v<decltype(erase(name)),                                    \
                     decltype(erase((int (*)(__VA_ARGS__)) nullptr))>);
HEDDLE_NCCL_FUNCTIONS(CHECK)
static_assert(sizeof(Id) == sizeof(ncclUniqueId) && ours::sum == ncclSum &&
              ours::byte == ncclUint8);
static_assert(ours::dtypes[ncclInt8] == "int8" &&
              ours::dtypes[ncclUint8] == "uint8" &&
              ours::dtypes[ncclInt32] == "int32" &&
              ours::dtypes[ncclUint32] == "uint32" &&
              ours::dtypes[ncclInt64] == "int64" &&
              ours::dtypes[ncclUint64] == "uint64" &&
              ours::dtypes[ncclFloat16] == "float16" &&
              ours::dtypes[ncclFloat32] == "float32" &&
              ours::dtypes[ncclFloat64] == "float64" &&
              ours::dtypes[ncclBfloat16] == "bfloat16");

std::mutex mutex;
std::condition_variable changed;
int lastId = 0;
std::deque<ncclComm> communicators;
std::map<int, int> members;
/// By communicator, sender and receiver.
std::map<std::tuple<int, int, int>, std::deque<std::vector<char>>> mail;
/// Sends are done at once, and these when the group ends.
thread_local std::vector<std::function<bool()>> receives;
thread_local int depth = 0;

void send(ncclComm_t comm, int peer, const void *data, size_t size) {
  std::scoped_lock lock(mutex);
  const char *bytes = static_cast<const char *>(data);
  mail[{comm->id, comm->rank, peer}].emplace_back(bytes, bytes + size);
  changed.notify_all();
}

void receive(ncclComm_t comm, int peer, void *data, size_t size,
             bool adds = false) {
  receives.emplace_back([=] {
    std::unique_lock lock(mutex);
    auto &queue = mail[{comm->id, peer, comm->rank}];
    changed.wait(lock, [&] { return !queue.empty(); });
    std::vector<char> bytes = std::move(queue.front());
    queue.pop_front();
    if (bytes.size() != size)
      return false;
    for (size_t i = 0; adds && i < size / 4; ++i)
      reinterpret_cast<uint32_t *>(bytes.data())[i] +=
          static_cast<uint32_t *>(data)[i];
    std::memcpy(data, bytes.data(), size);
    return true;
  });
}

bool begin(ncclDataType_t type, ncclDataType_t wanted, cudaStream_t stream) {
  if (mockNccl.onCall)
    mockNccl.onCall(stream);
  return depth && stream && type == wanted;
}

ncclResult_t sum(const void *from, size_t stride, void *to, size_t count,
                 ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                 cudaStream_t stream) {
  if (!begin(type, ncclInt32, stream) || op != ncclSum)
    return ncclInvalidArgument;
  for (int peer = 0; peer < comm->size; ++peer) {
    send(comm, peer, static_cast<const int32_t *>(from) + peer * stride,
         4 * count);
    receive(comm, peer, to, 4 * count, /*adds=*/peer);
  }
  return ncclSuccess;
}

} // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  std::scoped_lock lock(mutex);
  *id = {};
  std::memcpy(std::end(id->internal) - sizeof lastId, &++lastId, sizeof lastId);
  return ncclSuccess;
}

/// As the real one, it waits for all the ranks.
ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id,
                              int rank) {
  std::unique_lock lock(mutex);
  int number = 0;
  std::memcpy(&number, std::end(id.internal) - sizeof number, sizeof number);
  if (!number || rank < 0 || rank >= size)
    return ncclInvalidArgument;
  *comm = &communicators.emplace_back(number, rank, size);
  ++members[number];
  changed.notify_all();
  changed.wait(lock, [&] { return members[number] == size; });
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t) {
  std::scoped_lock lock(mutex);
  ++mockNccl.aborts;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t *error) {
  *error = mockNccl.breaks ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited" : "refused";
}

ncclResult_t ncclGroupStart() {
  ++depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  bool fits = depth-- == 1;
  for (const auto &each : receives)
    fits &= each();
  receives.clear();
  return fits ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count,
                           ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return sum(from, 0, to, count, type, op, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count,
                               ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return sum(from, count, to, count, type, op, comm, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count,
                           ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  if (!begin(type, ncclUint8, stream))
    return ncclInvalidArgument;
  for (int peer = 0; peer < comm->size; ++peer) {
    send(comm, peer, from, count);
    receive(comm, peer, static_cast<char *>(to) + peer * count, count);
  }
  return ncclSuccess;
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t comm, cudaStream_t stream) {
  if (!begin(type, ncclUint8, stream) || peer < 0 || peer >= comm->size)
    return ncclInvalidArgument;
  send(comm, peer, from, count);
  return ncclSuccess;
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  if (!begin(type, ncclUint8, stream) || peer < 0 || peer >= comm->size)
    return ncclInvalidArgument;
  receive(comm, peer, to, count);
  return ncclSuccess;
}
