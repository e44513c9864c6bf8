//===- HostSteps.h - Which ops the host computes ----------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_HOSTSTEPS_H
#define HEDDLE_TRANSFORMS_COLL_HOSTSTEPS_H

#include "Coll/Coll.h"

namespace heddle::coll {

/// Gives a `coll.memory` to the ops that update state which is off the device.
/// Returns those of the device's ops that the host should compute again if it
/// needs them, since their operands are no more to transfer than their results.
llvm::DenseSet<mlir::Operation *> markHostSteps(mlir::func::FuncOp function);

/// Lets a parameter that a step reads leave the device with its gradient. Alone
/// it would follow no producer, and hold the step back until the end.
void joinDownloads(mlir::func::FuncOp function);

/// Whether `op` gives a run of its operand's elements, in their order.
bool takesRun(mlir::Operation *op);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_HOSTSTEPS_H
