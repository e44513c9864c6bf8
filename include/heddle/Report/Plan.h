//===- Plan.h - What a graph became -----------------------------*- C++ -*-===//

#ifndef HEDDLE_REPORT_PLAN_H
#define HEDDLE_REPORT_PLAN_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

namespace heddle::report {

// Each takes a graph's plans: one for each stage of its pipeline, or just one.

/// Their memory and each of their steps, as text. `sources` holds the graph's
/// own text, to which locations may point.
std::string describePlan(llvm::ArrayRef<mlir::ModuleOp> modules,
                         llvm::StringRef target,
                         const llvm::SourceMgr &sources);

/// Their collectives, their transfers and each rank's memory, as JSON.
std::string summarizePlan(llvm::ArrayRef<mlir::ModuleOp> modules);

/// Draws their steps, and the tensors between those, as SVG.
std::string drawPlan(llvm::ArrayRef<mlir::ModuleOp> modules);

} // namespace heddle::report

#endif // HEDDLE_REPORT_PLAN_H
