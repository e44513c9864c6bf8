//===- Rank.h - One rank's coordinates and shares ---------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_RANK_H
#define HEDDLE_TRANSFORMS_COLL_RANK_H

#include "Coll/Coll.h"

namespace heddle::coll {

/// The extent of all shards but the last few.
Size getBlock(const Size &extent, int64_t ranks);

/// A mesh as one rank sees it.
struct Rank {
  MeshAttr mesh;
  /// The symbol that is its coordinate on the first axis.
  unsigned firstCoordinate;

  Size getCoordinate(mlir::StringAttr axis) const;
  /// Its share of a part: the extent, and where that starts if it is not 0.
  Size getExtent(const Part &part) const;
  Size getOffset(const Part &part) const;
  Size getExtent(const Split &split) const;
  Sizes getShape(const Placement &placement) const;
};

/// Gives `function` a symbol for each coordinate, and replaces the symbols that
/// its splits bind by the extents that they stand for.
mlir::FailureOr<Rank> addCoordinates(mlir::func::FuncOp function);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_RANK_H
