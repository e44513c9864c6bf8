//===- Plan.h - The plan dialect --------------------------------*- C++ -*-===//

#ifndef HEDDLE_PLAN_PLAN_H
#define HEDDLE_PLAN_PLAN_H

#include "Coll/Coll.h"

#include "Plan/dialects.h.inc"
#include "Plan/enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "Plan/types.h.inc"
#define GET_OP_CLASSES
#include "Plan/ops.h.inc"

namespace heddle::plan {

/// Buffers in the arena start at multiples of this many bytes.
constexpr int64_t kArenaAlignment = 256;

/// The memories that are no directory.
constexpr llvm::StringLiteral kDevice = "device", kHost = "host";

/// The bytes of a dense buffer.
inline graph::Size getBytes(mlir::Value buffer) {
  graph::TensorType type = graph::getType(buffer);
  return type.getNumElements() * tile::getElementBytes(type.getElementType());
}

/// A string that the function has for an argument or a result; or null.
mlir::StringAttr getStated(mlir::Value buffer, llvm::StringRef name);

/// Python's name for a buffer's elements. Integers are signed unless the
/// function says otherwise.
std::string getDtype(mlir::Value buffer);
std::string getDtype(mlir::Type element);

/// Where a buffer lies: `kDevice`, `kHost` or a directory.
llvm::StringRef getMemory(mlir::Value buffer);

/// The stage of a pipeline that a plan is for; or null.
coll::StageAttr getStage(mlir::func::FuncOp plan);

/// Whether an argument or a result with these attributes is another stage's.
bool isAbsent(mlir::DictionaryAttr port, mlir::func::FuncOp plan);

/// A window that a step reads or writes.
struct Touch {
  WindowOp window;
  bool isWritten;
};

inline bool isStep(mlir::Operation &op) {
  return mlir::isa<LaunchOp, StartOp, FinishOp>(op);
}

/// A finish touches what its start does.
llvm::SmallVector<Touch> getTouches(mlir::Operation *step);

/// The names of the kernels that are launched on the host.
llvm::DenseSet<mlir::StringAttr> findHostKernels(mlir::ModuleOp module);

/// Whether a kernel prints or asserts.
bool speaks(mlir::ModuleOp kernel);

} // namespace heddle::plan

#endif // HEDDLE_PLAN_PLAN_H
