//===- Nccl.cpp - Collectives between GPUs, by NCCL or RCCL ---------------===//

#include "GPU/Nccl.h"

#include "Failure.h"
#include "GPU/NcclAbi.h"

#include <algorithm>
#include <dlfcn.h>
#include <utility>

using namespace std::chrono_literals;

namespace heddle::runtime {

using nccl::Communicator;
using nccl::Id;
using nccl::Stream;

struct Nccl::Library {
  /// A copy that a framework has loaded is found by its name.
  Library(const char *title, const std::vector<std::string> &paths)
      : title(title) {
    void *handle = dlopen(paths.front().c_str(), RTLD_NOW | RTLD_NOLOAD);
    for (const std::string &path : paths)
      handle = handle ? handle : dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle)
      fail(HeddleDeviceFailed, "collectives between these GPUs need ", title,
           ", which does not load (", dlerror(), ")");
    auto find = [&]<typename Pointer>(Pointer &function, const char *name) {
      function = reinterpret_cast<Pointer>(dlsym(handle, name));
      if (!function)
        fail(HeddleDeviceFailed, "this ", title, " is too old: it lacks ",
             name);
    };
#define HEDDLE_LOAD(name, ...) find(name, #name);
    HEDDLE_NCCL_FUNCTIONS(HEDDLE_LOAD)
#undef HEDDLE_LOAD
    find(describe, "ncclGetErrorString");
  }

  static const Library &get(const Gpu &gpu) {
    if (gpu.facts().platform == "CUDA") {
      static const Library library("NCCL", {"libnccl.so.2"});
      return library;
    }
    const char *root = std::getenv("ROCM_PATH");
    static const Library library(
        "RCCL", {"librccl.so.1", join(root && *root ? root : "/opt/rocm",
                                      "/lib/librccl.so.1")});
    return library;
  }

  const char *title;
#define HEDDLE_DECLARE(name, ...) int (*name)(__VA_ARGS__);
  HEDDLE_NCCL_FUNCTIONS(HEDDLE_DECLARE)
#undef HEDDLE_DECLARE
  const char *(*describe)(int);
};

static int codeOf(const Summable &type) {
  return int(std::ranges::find(nccl::dtypes, type.dtype) - nccl::dtypes);
}

Nccl &Nccl::get(Gpu &gpu, const std::shared_ptr<World> &world) {
  static std::mutex mutex;
  static auto *all = new std::map<std::pair<Gpu *, World *>, Nccl>;
  std::scoped_lock lock(mutex);
  return all->try_emplace({&gpu, world.get()}, gpu, world).first->second;
}

Nccl::Nccl(Gpu &gpu, std::shared_ptr<World> world)
    : gpu(gpu), nccl(Library::get(gpu)), world(std::move(world)) {}

void Nccl::check(int status, std::string_view doing) const {
  if (status)
    fail(HeddleRanksFailed,
         world->abort(join(nccl.title, " failed on rank ", world->rank, " in ",
                           doing, ": ", nccl.describe(status))));
}

void Nccl::check(const Collective &collective) const {
  for (const Summable *type : collective.types)
    if (codeOf(*type) == std::size(nccl::dtypes))
      fail(HeddleInvalid, nccl.title, " cannot sum ", type->dtype, ", as ",
           collective.name, " would; cast it to 32 bits first");
}

void Nccl::connect(const std::map<size_t, Collective> &collectives) {
  // Each waits for its whole group, so all ranks must take them in one order.
  std::map<Key, const Collective *> missing;
  for (const auto &[step, collective] : collectives)
    if (collective.group.size() > 1 && !links.contains(keyOf(collective)))
      missing.emplace(keyOf(collective), &collective);
  for (const auto &[key, collective] : missing) {
    const std::vector<int> &group = collective->group;
    std::string doing = "connecting the GPUs of " + collective->name;
    Id id = {};
    std::vector<HeddlePacket> packets;
    if (collective->own) {
      packets.push_back({&id, sizeof id, group.front(), false});
    } else {
      check(nccl.ncclGetUniqueId(&id), doing);
      for (int peer : std::span(group).subspan(1))
        packets.push_back({&id, sizeof id, peer, true});
    }
    world->exchange(collective->channel, packets, doing);
    Link link = {nullptr, makeStream(gpu)};
    check(nccl.ncclCommInitRank(&link.communicator, int(group.size()), id,
                                collective->own),
          doing);
    links.emplace(key, std::move(link));
  }
}

HeddleStream Nccl::streamOf(const Collective &collective) const {
  return links.at(keyOf(collective)).stream.get();
}

void Nccl::enqueue(const Collective &collective, const Link &link, size_t index,
                   Cargo cargo) const {
  using enum Collective::Kind;
  auto [input, output] = cargo;
  Communicator ranks = link.communicator;
  Stream stream = link.stream.get();
  auto call = [&](auto function, auto... arguments) {
    check(function(arguments..., ranks, stream), collective.name);
  };
  auto trade = [&](int to, Bytes sent, int from, Bytes received) {
    if (to >= 0)
      call(nccl.ncclSend, sent.data(), sent.size(), nccl::byte, to);
    if (from >= 0)
      call(nccl.ncclRecv, received.data(), received.size(), nccl::byte, from);
  };

  int count = int(collective.group.size());
  switch (collective.kind) {
  case AllReduce:
  case ReduceScatter: {
    const Summable &type = *collective.types[index];
    return call(collective.kind == AllReduce ? nccl.ncclAllReduce
                                             : nccl.ncclReduceScatter,
                input.data(), output.data(), output.size() / type.bytes,
                codeOf(type), nccl::sum);
  }
  case AllGather:
    return call(nccl.ncclAllGather, input.data(), output.data(), input.size(),
                nccl::byte);
  case AllToAll:
    for (int peer = 0; peer < count; ++peer)
      trade(peer, rowOf(input, peer, count), peer, rowOf(output, peer, count));
    return;
  case Permute:
    if (collective.from < 0)
      gpu.check(gpu.clear(output.data(), output.size(), stream),
                "clear GPU memory");
    [[fallthrough]];
  case Send:
  case Receive:
    return trade(collective.to, input, collective.from, output);
  }
}

void Nccl::enqueue(const Collective &collective, std::span<const Cargo> cargo) {
  std::scoped_lock lock(mutex);
  // The world has the reason.
  if (isAborted)
    world->exchange(0, {}, collective.name);
  const Link &link = links.at(keyOf(collective));
  check(nccl.ncclGroupStart(), collective.name);
  try {
    for (size_t i = 0; i < cargo.size(); ++i)
      if (!cargo[i].input.empty() || !cargo[i].output.empty())
        enqueue(collective, link, i, cargo[i]);
  } catch (...) {
    nccl.ncclGroupEnd();
    throw;
  }
  check(nccl.ncclGroupEnd(), collective.name);
}

void Nccl::poll(const Collective &collective, Gpu::Event event,
                bool mayBeLate) {
  using Clock = Backoff::Clock;
  Clock::time_point start = Clock::now(), looked = start;
  for (Backoff backoff;; backoff.pause()) {
    bool isDone = false;
    gpu.check(gpu.query(isDone, event), "query an event");
    if (!isDone && Clock::now() - looked < 100ms)
      continue;
    // A kernel that fails, or is aborted, ends too.
    if (std::scoped_lock lock(mutex); !isAborted)
      for (const auto &[key, link] : links) {
        int error = 0;
        check(nccl.ncclCommGetAsyncError(link.communicator, &error),
              collective.name);
        check(error, collective.name);
      }
    if (isDone && !isAborted)
      return;
    world->exchange(0, {}, collective.name);
    looked = Clock::now();
    if (mayBeLate &&
        looked - start > std::chrono::duration<double>(world->timeout()))
      world->giveUp("the other GPUs", collective.name);
  }
}

void Nccl::watch(const Collective &collective, Gpu::Event ready,
                 Gpu::Event done) {
  try {
    poll(collective, ready, /*mayBeLate=*/false);
    poll(collective, done, /*mayBeLate=*/true);
  } catch (const std::exception &error) {
    world->abortFor(error.what());
    if (std::scoped_lock lock(mutex); !std::exchange(isAborted, true))
      for (const auto &[key, link] : links)
        nccl.ncclCommAbort(link.communicator);
    throw;
  }
}

} // namespace heddle::runtime
