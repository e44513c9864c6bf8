//===- Lower.h - From the ops that need loops of their own ------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_FUSION_LOWER_H
#define HEDDLE_TRANSFORMS_FUSION_LOWER_H

#include "Tensors.h"

namespace heddle::fusion {

using graph::getElement;

inline bool isEmpty(mlir::Value tensor) {
  return llvm::is_contained(graph::getShape(tensor), 0);
}

/// Each schedules what the op needs, and gives the formulas of its results.
Formula lower(Tensors &tensors, graph::ReduceOp op);
Formula lower(Tensors &tensors, graph::ContractOp op);
Formula lower(Tensors &tensors, graph::GatherOp op);
Formula lower(Tensors &tensors, graph::ScatterOp op);
std::vector<Formula> lower(Tensors &tensors, graph::CallOp op,
                           mlir::func::FuncOp kernel);
Formula lower(Tensors &tensors, coll::KeepOp op);
std::vector<Formula> lower(Tensors &tensors, coll::DoneOp op, Group *start);
/// This gives what its `coll.done` needs.
Group *lower(Tensors &tensors, coll::StartOpInterface op);

/// Makes a tensor fit to be read by a launch that the host runs in chunks.
void prepareChunks(Tensors &tensors, mlir::Value tensor);

/// Stores an operand, unless computing it in place of its loads `pays`. Even
/// then it is stored if an earlier launch can do that.
void preparePrologue(Tensors &tensors, mlir::Value tensor, bool pays);

} // namespace heddle::fusion

#endif // HEDDLE_TRANSFORMS_FUSION_LOWER_H
