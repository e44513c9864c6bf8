//===- Votes.h - Choosing among placements ----------------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_VOTES_H
#define HEDDLE_TRANSFORMS_COLL_VOTES_H

#include "Factors.h"

namespace heddle::coll {

/// Cuts `into` further by those axes of `from` that it does not use yet.
void refine(Placement &into, const Placement &from, MeshAttr mesh);

/// The cuts that both make.
Placement intersect(const Placement &lhs, const Placement &rhs, MeshAttr mesh);

/// How one of an op's tensors would split the factors, and how much it counts.
struct Vote {
  Placement factors;
  double weight;
};

/// Gives each axis to the factor for which it has the most weight.
Placement elect(const Factors &factors, llvm::MutableArrayRef<Vote> votes,
                MeshAttr mesh);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_VOTES_H
