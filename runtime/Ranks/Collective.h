//===- Collective.h - One rank's share of a collective --------------------===//

#ifndef HEDDLE_RUNTIME_RANKS_COLLECTIVE_H
#define HEDDLE_RUNTIME_RANKS_COLLECTIVE_H

#include "Bundle_generated.h"
#include "Ranks/Mesh.h"
#include "Ranks/Sums.h"
#include "Ranks/World.h"

namespace heddle::runtime {

using Bytes = std::span<uint8_t>;

/// One tensor of a collective or a transfer. A side that it lacks is empty.
struct Cargo {
  Bytes input, output;
};

/// Who takes part in a collective, and how.
struct Collective {
  using Kind = bundle::CollectiveKind;

  /// `source` has been verified.
  Collective(const bundle::CollectiveT &source, const Mesh &mesh,
             std::string name);

  bool isBetweenTwo() const {
    return kind == Kind::Send || kind == Kind::Receive;
  }

  /// The link whose lane it must run on.
  World::Link &findLink(World &world) const;

  /// Does it on host memory, and waits.
  void perform(World &world, World::Link &link,
               std::span<const Cargo> cargo) const;

  Kind kind;
  /// Its ranks in order. For a send or a receive, the sender and the receiver.
  std::vector<int> group;
  /// Indices into `group`: this rank, and those that a permute, a send or a
  /// receive goes to and comes from, or -1.
  int own = 0, to = -1, from = -1;
  /// The same on all its ranks, and on no other link between two of them.
  int channel = 0;
  /// For each tensor, if they are summed.
  std::vector<const Summable *> types;
  /// For errors.
  std::string name;
};

/// One of so many equal rows.
inline Bytes rowOf(Bytes all, size_t row, size_t rows) {
  return all.subspan(all.size() / rows * row, all.size() / rows);
}

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_RANKS_COLLECTIVE_H
