//===- Ranks.h - How sizes differ from rank to rank -------------*- C++ -*-===//

#ifndef HEDDLE_ANALYSIS_RANKS_H
#define HEDDLE_ANALYSIS_RANKS_H

#include "Plan/Plan.h"

namespace heddle {

/// The integers from `min` to `max`.
struct Interval {
  int64_t min, max;

  auto operator<=>(const Interval &) const = default;
  int64_t count() const { return max - min + 1; }
};

/// A range for each symbol. Those of the coordinates make it a box of ranks.
using RankBox = llvm::SmallVector<Interval>;

/// All the ranks that run a plan, with its other symbols at their typical
/// values.
RankBox getAllRanks(mlir::func::FuncOp plan);

/// A range that holds all values of `size`.
Interval findInterval(const graph::Size &size,
                      llvm::ArrayRef<Interval> symbols);

/// Cuts a box into sets of boxes, throughout each of which each of `sizes` has
/// one value. The extents of shards make a few sets, however many the ranks.
std::vector<std::vector<RankBox>>
groupBySizes(const RankBox &box, llvm::ArrayRef<graph::Size> sizes);

/// Joins the boxes that together make a box.
void joinBoxes(std::vector<RankBox> &boxes);

} // namespace heddle

#endif // HEDDLE_ANALYSIS_RANKS_H
