//===- Buffers.h - What is known of a plan's buffers ------------*- C++ -*-===//

#ifndef HEDDLE_ANALYSIS_BUFFERS_H
#define HEDDLE_ANALYSIS_BUFFERS_H

#include "Plan/Plan.h"

#include "llvm/ADT/MapVector.h"

namespace heddle {

/// Whether some order of the dimensions makes `strides` row-major.
bool isDense(llvm::ArrayRef<graph::Size> shape,
             llvm::ArrayRef<graph::Size> strides);

/// The typical value of a size, from 0 to 2^40, so that sums cannot overflow.
int64_t estimate(const graph::Size &size, mlir::func::FuncOp plan);
/// The same at other values.
int64_t estimate(const graph::Size &size, llvm::ArrayRef<int64_t> symbols);

/// Whether `buffer` is an allocation that the plan does not return.
bool isTemporary(mlir::Value buffer);

/// The steps from `begin` to before `end`, counted in the plan's order.
struct Lifetime {
  unsigned begin, end;
};

/// When each buffer that some step touches is in use. If two lifetimes are
/// apart, one's steps end before the other's start, whatever their streams.
llvm::MapVector<mlir::Value, Lifetime> findLifetimes(mlir::func::FuncOp plan);

/// The bytes that `buffer` would take in an arena, at the typical values.
int64_t estimateSlot(mlir::Value buffer, mlir::func::FuncOp plan);

/// The bytes of the arena of each memory that has one.
llvm::SmallMapVector<llvm::StringRef, int64_t, 2>
measureArenas(mlir::func::FuncOp plan, llvm::ArrayRef<int64_t> symbols);

} // namespace heddle

#endif // HEDDLE_ANALYSIS_BUFFERS_H
