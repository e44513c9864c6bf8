//===- Resharder.h - From one placement to another --------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_RESHARDER_H
#define HEDDLE_TRANSFORMS_COLL_RESHARDER_H

#include "../Graph/TensorBuilder.h"
#include "Rank.h"

namespace heddle::coll {

/// What a rank holds of a whole tensor.
struct Shard {
  mlir::Value value;
  Placement placement;
  /// The tensor is the sum of what the ranks along these axes hold.
  Axes partial = {};
  /// The op that left the sum open.
  mlir::Operation *origin = nullptr;
};

/// What a report calls an op.
std::string describe(mlir::Operation *op);

/// Builds the slices and collectives that give a shard another placement, and
/// other `partial` axes. `user` is the op that needs them.
Shard reshard(graph::TensorBuilder &b, Rank rank, Shard shard,
              const Placement &placement, AxesRef partial,
              mlir::Operation *user);

/// All ranks' tensors along an axis, stacked.
mlir::Value gatherRows(graph::TensorBuilder &b, Rank rank, mlir::Value local,
                       mlir::StringAttr axis, const llvm::Twine &cause);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_RESHARDER_H
