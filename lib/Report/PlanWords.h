//===- PlanWords.h - A plan in the words of a graph's author ----*- C++ -*-===//

#ifndef HEDDLE_REPORT_PLANWORDS_H
#define HEDDLE_REPORT_PLANWORDS_H

#include "Words.h"

#include "Plan/Plan.h"

namespace heddle::report {

/// Such as "float16[s0, 768]".
std::string describeBuffer(mlir::Value buffer);

/// Such as "x" or "result 1"; empty for a temporary.
std::string getBufferName(mlir::Value buffer);

/// The ops that a launch computes, such as "add" and "multiply (3 times)".
llvm::SmallVector<std::string> describeFused(plan::LaunchOp launch);

/// Such as "all-reduce over dp, tp" or "transfer from device to host".
std::string describeMovement(plan::StartOp start);

/// Such as "pp = 1"; empty without a pipeline.
std::string describeStage(mlir::func::FuncOp plan);

} // namespace heddle::report

#endif // HEDDLE_REPORT_PLANWORDS_H
