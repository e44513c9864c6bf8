//===- CollGradients.h - The gradients of the coll dialect ------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_GRAPH_COLLGRADIENTS_H
#define HEDDLE_TRANSFORMS_GRAPH_COLLGRADIENTS_H

#include "Pullbacks.h"

#include "Coll/Coll.h"

namespace heddle::graph {

/// Adds to the cotangents of what an op of `coll` reads. For a `coll.done`,
/// those are the operands of its start.
mlir::LogicalResult pullBackColl(TensorBuilder &b, Cotangents &cotangents,
                                 mlir::Operation *op);

} // namespace heddle::graph

#endif // HEDDLE_TRANSFORMS_GRAPH_COLLGRADIENTS_H
