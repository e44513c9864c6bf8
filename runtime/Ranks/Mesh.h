//===- Mesh.h - Ranks in a grid, and their shards -------------------------===//

#ifndef HEDDLE_RUNTIME_RANKS_MESH_H
#define HEDDLE_RUNTIME_RANKS_MESH_H

#include "heddle-c/Ranks.h"

#include <span>
#include <vector>

namespace heddle::runtime {

/// One rank's place in a mesh.
class Mesh {
public:
  static constexpr size_t maxAxes = 8;
  static constexpr int maxRanks = 1 << 24;

  Mesh() = default;
  Mesh(std::vector<int> extents, int rank);
  Mesh(std::span<const HeddleAxis> axes, int rank);

  int size() const;
  int rank() const;

  /// The size of a group.
  int count(std::span<const uint32_t> axes) const;
  /// The ranks that differ from this one only on `axes`, in row-major order.
  std::vector<int> group(std::span<const uint32_t> axes) const;

  /// The indices of a part that this rank holds.
  struct Interval {
    int64_t first, count;
  };
  Interval cut(int64_t extent, std::span<const uint32_t> axes) const;

  /// As heddleShardTake and heddleShardPut.
  size_t take(const HeddleValuePlace &value, const void *whole,
              void *shard) const;
  size_t put(const HeddleValuePlace &value, const void *shard,
             void *whole) const;

  std::vector<int> extents, coordinates;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_RANKS_MESH_H
