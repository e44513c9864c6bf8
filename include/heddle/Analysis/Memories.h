//===- Memories.h - Where a graph's tensors lie -----------------*- C++ -*-===//
//
// A memory is "host", a directory, or null for the device's. An op whose
// `coll.memory` names one is computed on the host, and stored there if at all.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_ANALYSIS_MEMORIES_H
#define HEDDLE_ANALYSIS_MEMORIES_H

#include "Plan/Plan.h"

namespace heddle {

inline mlir::StringAttr unlessDevice(mlir::StringAttr memory) {
  return memory && memory != plan::kDevice ? memory : mlir::StringAttr();
}

inline bool isDirectory(mlir::StringAttr memory) {
  return unlessDevice(memory) && memory != plan::kHost;
}

mlir::StringAttr getMemory(mlir::Value tensor);

/// Where a function's result must end. An update goes to its argument.
mlir::StringAttr getResultMemory(mlir::func::FuncOp function, unsigned index);

} // namespace heddle

#endif // HEDDLE_ANALYSIS_MEMORIES_H
