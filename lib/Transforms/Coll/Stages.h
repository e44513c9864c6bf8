//===- Stages.h - What the passes on pipelines share ------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_STAGES_H
#define HEDDLE_TRANSFORMS_COLL_STAGES_H

#include "Coll/Coll.h"

namespace heddle::coll {

/// Each stage gets a plan of its own, so there cannot be as many as ranks.
constexpr int64_t kMaxStages = 1024;

/// The axis whose coordinates are the function's stages; null if it has none.
/// Fails with an error if there are two, or if that axis has another use too.
mlir::FailureOr<mlir::StringAttr> findStageAxis(mlir::func::FuncOp function);

/// The stage that an argument or a result is stated to have; or null.
StageAttr getStatedStage(mlir::BlockArgument argument);
StageAttr getStatedStage(mlir::func::FuncOp function, unsigned result);

/// The operands whose elements `op` reads. Any others only order or place it.
mlir::MutableArrayRef<mlir::OpOperand> getReadOperands(mlir::Operation *op);

/// The stage of each value, in a function that has its moves. A value that
/// depends on no stage has none.
mlir::DenseMap<mlir::Value, StageAttr> findHomes(mlir::func::FuncOp function);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_STAGES_H
