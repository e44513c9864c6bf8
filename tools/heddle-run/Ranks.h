//===- Ranks.h - Runs a bundle's mesh on whole arrays, under mpirun -------===//

#ifndef HEDDLE_TOOLS_RANKS_H
#define HEDDLE_TOOLS_RANKS_H

#include "Array.h"
#include "heddle-c/Ranks.h"

#include <optional>

namespace heddle::tool {

/// This process among those that run a bundle. Without a mesh it is alone.
class Ranks {
public:
  /// Waits for the others.
  explicit Ranks(const HeddleBundle *opened);

  /// As this rank sees it.
  const HeddleBundle *bundle() const { return joined ? joined.get() : opened; }

  /// Reads a whole value from a .npy file, and keeps this rank's shard.
  Array read(const std::string &path, const HeddleValueInfo &value,
             const HeddleValuePlace &place) const;

  /// All ranks call it, each with its shard. Only rank 0 gets the whole value.
  std::optional<Array> gather(Array shard, const HeddleValuePlace &place) const;

  /// Ends the other ranks' work too.
  void abort(const char *reason) const;

  int rank = 0, localRank = 0;

private:
  bool holdsFirstCopy(const HeddleValuePlace &place) const;

  const HeddleBundle *opened;
  const HeddleBundlePlaces &places;
  Owner<HeddleWorld> world;
  Owner<HeddleBundle> joined;
};

/// Such as "(dp=2, tp=4)".
std::string describeMesh(const HeddleBundlePlaces &places);

} // namespace heddle::tool

#endif // HEDDLE_TOOLS_RANKS_H
