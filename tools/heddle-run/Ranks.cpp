//===- Ranks.cpp - Runs a bundle's mesh on whole arrays, under mpirun -----===//

#include "Ranks.h"

#include <algorithm>
#include <span>

namespace heddle::tool {

static HeddleTensor layOut(const int64_t *shape, int rank, int elementBits) {
  HeddleTensor layout = {nullptr, rank, elementBits, false, {}, {}};
  std::copy_n(shape, rank, layout.shape);
  return makeDense(layout, /*isFortran=*/false);
}

std::string describeMesh(const HeddleBundlePlaces &places) {
  std::string text;
  for (auto [name, extent] : std::span(places.axes, places.axisCount))
    text +=
        (text.empty() ? "" : ", ") + (name + ("=" + std::to_string(extent)));
  return "(" + text + ")";
}

Ranks::Ranks(const HeddleBundle *opened)
    : opened(opened), places(*heddleBundleDescribePlaces(opened)),
      world(nullptr, heddleWorldDestroy), joined(nullptr, heddleBundleDestroy) {
  if (places.size == 1)
    return;
  if (!std::getenv("OMPI_COMM_WORLD_SIZE"))
    throw Error(std::string(heddleBundleDescribe(opened)->name) +
                " has the mesh " + describeMesh(places) +
                "; start it with `mpirun -n " + std::to_string(places.size) +
                "`");
  HeddleWorld *started = nullptr;
  double timeout = 0;
  check(heddleDefaultTimeout(&timeout));
  check(heddleWorldOpenMpi(timeout, &started));
  world.reset(started);
  rank = heddleWorldDescribe(started).rank;
  localRank = heddleWorldDescribe(started).localRank;
  HeddleBundle *own = nullptr;
  check(heddleBundleJoin(opened, started, &own));
  joined.reset(own);
}

Array Ranks::read(const std::string &path, const HeddleValueInfo &value,
                  const HeddleValuePlace &place) const {
  HeddleTensor own = layOut(value.shape, value.rank, value.elementBits);
  if (place.absent)
    return Array(own);
  if (!place.partCount)
    return Array::read(path, value);

  HeddleValueInfo wanted = value;
  std::ranges::fill(wanted.strides, HEDDLE_VARIES);
  Array whole = Array::read(path, wanted);
  for (int dim = 0; dim < place.rank; ++dim)
    if (whole.tensor.shape[dim] != place.whole[dim])
      throw Error("it has the extent " +
                  std::to_string(whole.tensor.shape[dim]) + " on dimension " +
                  std::to_string(dim) + ", and must have " +
                  std::to_string(place.whole[dim]));
  Array shard(own);
  heddleShardTake(&places, &place, rank, whole.tensor.data, shard.tensor.data);
  return shard;
}

bool Ranks::holdsFirstCopy(const HeddleValuePlace &place) const {
  std::vector<bool> differs(places.axisCount);
  for (const HeddlePart &part : std::span(place.parts, place.partCount))
    for (uint32_t axis : std::span(part.axes, part.axisCount))
      differs[axis] = true;
  int rest = rank;
  for (auto axis = int(places.axisCount); axis--;
       rest /= places.axes[axis].extent)
    if (rest % places.axes[axis].extent && !differs[axis] &&
        axis != place.stageAxis)
      return false;
  return !place.absent;
}

std::optional<Array> Ranks::gather(Array shard,
                                   const HeddleValuePlace &place) const {
  if (!world || (!place.partCount && place.stageAxis < 0))
    return rank ? std::nullopt : std::optional(std::move(shard));

  Array dense = shard.toRowMajor();
  std::vector<size_t> sizes(places.size);
  void *all = nullptr;
  check(heddleWorldGather(world.get(), "the results", dense.tensor.data,
                          holdsFirstCopy(place) ? countBytes(dense.tensor) : 0,
                          &all, sizes.data()));
  Owner<void> owner(all, std::free);
  if (rank)
    return std::nullopt;

  Array whole(layOut(place.whole, place.rank, place.elementBits));
  const char *next = static_cast<char *>(all);
  for (int other = 0; other < places.size; next += sizes[other++])
    if (sizes[other])
      heddleShardPut(&places, &place, other, next, whole.tensor.data);
  return whole;
}

void Ranks::abort(const char *reason) const {
  if (world)
    heddleWorldAbort(world.get(), reason);
}

} // namespace heddle::tool
