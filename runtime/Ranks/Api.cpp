//===- Api.cpp - The C API of worlds --------------------------------------===//

#include "heddle-c/Ranks.h"

#include "Bundle/Bundle.h"

using namespace heddle::runtime;

namespace {

class CallersTransport final : public Transport {
public:
  explicit CallersTransport(const HeddleTransport &given) : given(given) {
    if (given.rank < 0 || given.rank >= given.size ||
        given.size > Mesh::maxRanks)
      fail(HeddleInvalid, "there is no rank ", given.rank, " of ", given.size);
    if (given.size > 1 && (!given.exchange || !given.abort))
      fail(HeddleInvalid, "a transport needs both of its functions");
    rank = given.rank;
    size = given.size;
  }

  HeddleOutcome exchange(int channel, std::span<const HeddlePacket> packets,
                         double seconds) final {
    return given.exchange(given.context, channel, packets.data(),
                          packets.size(), seconds);
  }

  void abort(const std::string &reason) final {
    given.abort(given.context, reason.c_str());
  }

private:
  const HeddleTransport given;
};

HeddleWorld *open(std::unique_ptr<Transport> transport, double timeout) {
  return new HeddleWorld{
      std::make_shared<World>(std::move(transport), timeout)};
}

} // namespace

HeddleStatus heddleWorldOpenMpi(double timeout, HeddleWorld **world) {
  return guarded(
      [&] { *world = open(openMpi(World::checkTimeout(timeout)), timeout); });
}

HeddleStatus heddleWorldOpen(const HeddleTransport *transport, double timeout,
                             HeddleWorld **world) {
  return guarded([&] {
    *world = open(std::make_unique<CallersTransport>(*transport), timeout);
  });
}

void heddleWorldLeave(HeddleWorld *world) { world->world->leave(); }

void heddleWorldDestroy(HeddleWorld *world) {
  if (world)
    world->world->leave();
  delete world;
}

HeddleWorldInfo heddleWorldDescribe(const HeddleWorld *handle) {
  const World &world = *handle->world;
  return {world.rank, world.size, world.localRank, world.timeout()};
}

HeddleStatus heddleDefaultTimeout(double *seconds) {
  return guarded([&] { *seconds = World::defaultTimeout(); });
}

HeddleStatus heddleWorldSetTimeout(HeddleWorld *world, double seconds) {
  return guarded([&] { world->world->setTimeout(seconds); });
}

HeddleStatus heddleWorldGather(HeddleWorld *world, const char *purpose,
                               const void *data, size_t size, void **all,
                               size_t *sizes) {
  return guarded([&] {
    Gathered gathered =
        world->world->gather(Intent(join("waits for ", purpose)),
                             {static_cast<const char *>(data), size});
    for (std::string_view each : gathered.ranks)
      *sizes++ = each.size();
    *all = gathered.memory.release();
  });
}

void heddleWorldRefuse(HeddleWorld *world, const char *reason) {
  world->world->refuse(reason);
}

void heddleWorldAbort(HeddleWorld *world, const char *reason) {
  world->world->abortFor(reason);
}

HeddleStatus heddleBundleJoin(const HeddleBundle *bundle, HeddleWorld *handle,
                              HeddleBundle **joined) {
  return guarded([&] {
    const std::shared_ptr<World> &world = handle->world;
    if (int size = bundle->places.size; size != world->size)
      fail(HeddleInvalid, bundle->info.name, " has the mesh ",
           bundle->binder->plan.describeMesh(), " of ", size,
           size == 1 ? " rank" : " ranks", ", but ", world->size,
           world->size == 1 ? " was" : " were", " started");
    *joined = new HeddleBundle(bundle->file, world->rank, world);
  });
}

HeddleStatus heddleBundleView(const HeddleBundle *bundle, int32_t rank,
                              HeddleBundle **view) {
  return guarded([&] {
    if (rank < 0 || rank >= bundle->places.size)
      fail(HeddleInvalid, bundle->info.name, " has no rank ", rank);
    *view = new HeddleBundle(bundle->file, rank);
  });
}

const HeddleBundlePlaces *
heddleBundleDescribePlaces(const HeddleBundle *bundle) {
  return &bundle->places;
}

size_t heddleShardTake(const HeddleBundlePlaces *places,
                       const HeddleValuePlace *value, int32_t rank,
                       const void *whole, void *shard) {
  return Mesh(std::span(places->axes, places->axisCount), rank)
      .take(*value, whole, shard);
}

size_t heddleShardPut(const HeddleBundlePlaces *places,
                      const HeddleValuePlace *value, int32_t rank,
                      const void *shard, void *whole) {
  return Mesh(std::span(places->axes, places->axisCount), rank)
      .put(*value, shard, whole);
}
