//===- Mesh.cpp - Ranks in a grid, and their shards -----------------------===//

#include "Ranks/Mesh.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace heddle::runtime {

static std::vector<int> extentsOf(std::span<const HeddleAxis> axes) {
  std::vector<int> extents(axes.size());
  std::ranges::transform(axes, extents.begin(), &HeddleAxis::extent);
  return extents;
}

Mesh::Mesh(std::vector<int> given, int rank)
    : extents(std::move(given)), coordinates(extents.size()) {
  for (size_t axis = extents.size(); axis--; rank /= extents[axis])
    coordinates[axis] = rank % extents[axis];
}

Mesh::Mesh(std::span<const HeddleAxis> axes, int rank)
    : Mesh(extentsOf(axes), rank) {}

int Mesh::size() const {
  return std::reduce(extents.begin(), extents.end(), 1, std::multiplies());
}

int Mesh::rank() const {
  int rank = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis)
    rank = rank * extents[axis] + coordinates[axis];
  return rank;
}

int Mesh::count(std::span<const uint32_t> axes) const {
  int ranks = 1;
  for (uint32_t axis : axes)
    ranks *= extents[axis];
  return ranks;
}

std::vector<int> Mesh::group(std::span<const uint32_t> axes) const {
  std::vector<int> ranks = {0};
  for (uint32_t axis = 0; axis < extents.size(); ++axis) {
    bool varies = std::ranges::count(axes, axis);
    std::vector<int> longer;
    for (int outer : ranks)
      for (int i = 0; i < (varies ? extents[axis] : 1); ++i)
        longer.push_back(outer * extents[axis] +
                         (varies ? i : coordinates[axis]));
    ranks = std::move(longer);
  }
  return ranks;
}

Mesh::Interval Mesh::cut(int64_t extent, std::span<const uint32_t> axes) const {
  Interval own = {0, extent};
  for (uint32_t axis : axes) {
    int64_t step = (own.count + extents[axis] - 1) / extents[axis];
    int64_t skipped = std::min(step * coordinates[axis], own.count);
    own = {own.first + skipped, std::min(step, own.count - skipped)};
  }
  return own;
}

/// Calls `copy` with the offsets in the whole and in the shard, and the size,
/// of each run of bytes that the two share. Returns their total.
template <typename Copy>
static size_t forEachRun(const Mesh &mesh, const HeddleValuePlace &value,
                         Copy copy) {
  struct Digit {
    int64_t count, stride;
  };
  // From the innermost. Those inside the first that is cut make up a run.
  std::vector<Digit> digits;
  int64_t run = value.elementBits / 8, stride = run, first = 0, runs = 1;
  for (int dim = 0; !value.partCount && dim < value.rank; ++dim)
    run *= value.whole[dim];
  for (size_t i = value.partCount; i--; stride *= value.parts[i].extent) {
    const HeddlePart &part = value.parts[i];
    Mesh::Interval own = mesh.cut(part.extent, {part.axes, part.axisCount});
    first += own.first * stride;
    if (run == stride) {
      run *= own.count;
    } else {
      digits.push_back({own.count, stride});
      runs *= own.count;
    }
  }
  for (int64_t i = 0; run && i < runs; ++i) {
    int64_t offset = first, rest = i;
    for (Digit digit : digits) {
      offset += rest % digit.count * digit.stride;
      rest /= digit.count;
    }
    copy(offset, i * run, run);
  }
  return runs * run;
}

size_t Mesh::take(const HeddleValuePlace &value, const void *whole,
                  void *shard) const {
  return forEachRun(*this, value, [&](size_t from, size_t to, size_t bytes) {
    std::memcpy(static_cast<char *>(shard) + to,
                static_cast<const char *>(whole) + from, bytes);
  });
}

size_t Mesh::put(const HeddleValuePlace &value, const void *shard,
                 void *whole) const {
  return forEachRun(*this, value, [&](size_t to, size_t from, size_t bytes) {
    std::memcpy(static_cast<char *>(whole) + to,
                static_cast<const char *>(shard) + from, bytes);
  });
}

} // namespace heddle::runtime
