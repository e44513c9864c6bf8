//===- LocalOps.h - One rank's share of an op -------------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_LOCALOPS_H
#define HEDDLE_TRANSFORMS_COLL_LOCALOPS_H

#include "Factors.h"
#include "Resharder.h"

namespace heddle::coll {

/// Builds what a rank computes of `op` when its factors are split as `choice`.
/// `operands` are local, under the placements that this gives them.
Shard buildLocal(graph::TensorBuilder &b, Rank rank, mlir::Operation *op,
                 const Factors &factors, const Placement &choice,
                 llvm::ArrayRef<mlir::Value> operands);

/// Whether `op` of sums is the sum of `op`s, but for the order of the sum. If
/// it `mayRound`, so is a cast to 16 bits.
bool isLinear(mlir::Operation *op, bool mayRound);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_LOCALOPS_H
