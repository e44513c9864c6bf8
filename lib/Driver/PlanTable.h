//===- PlanTable.h - A plan as the runtime's schema has it ------*- C++ -*-===//

#ifndef HEDDLE_DRIVER_PLANTABLE_H
#define HEDDLE_DRIVER_PLANTABLE_H

#include "Bundle_generated.h"

#include "mlir/IR/BuiltinOps.h"

namespace heddle {

template <typename Table>
Table &append(std::vector<std::unique_ptr<Table>> &tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

/// Fills in all but the target and the kernels.
void writePlanTable(mlir::ModuleOp module, bundle::PlanT &plan);

} // namespace heddle

#endif // HEDDLE_DRIVER_PLANTABLE_H
