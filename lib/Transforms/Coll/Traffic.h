//===- Traffic.h - What the passes that overlap know of ops -----*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_TRAFFIC_H
#define HEDDLE_TRANSFORMS_COLL_TRAFFIC_H

#include "Coll/Coll.h"

namespace heddle::coll {

/// The functions of `module` that start anything, or use the host.
llvm::SmallVector<mlir::func::FuncOp> findCommunicating(mlir::ModuleOp module);

/// Whether fusion computes `op` where it is read, so that it takes no time
/// where it stands.
bool isLight(mlir::Operation *op);
/// A light op of one tensor, such as the pads and casts around a collective.
bool isLink(mlir::Operation *op);
/// The tensor that links make `tensor` of.
mlir::Value skipLinks(mlir::Value tensor);
/// Whether `holds` for each op that reads `op`'s results, at once or by links.
bool allReaders(mlir::Operation *op,
                llvm::function_ref<bool(mlir::Operation *)> holds);
bool runsOnHost(mlir::Operation *op);

/// Whether `op` starts or awaits an exchange with another stage. That runs
/// another function, so nothing about the exchange may change here alone.
bool isPinned(mlir::Operation *op);
/// Whether `op` starts to bring what later work reads into memory that was free
/// until then. Such a start should not be early, and every other one should.
bool isFetch(mlir::Operation *op);
/// Whether it fetches an argument, so that it could start at any time.
bool fetchesArgument(mlir::Operation *op);

/// Erases what nothing needs, but for what is pinned.
void eraseUnused(mlir::func::FuncOp function);

/// Measures a function's tensors at the typical values of its symbols.
class Scale {
public:
  explicit Scale(mlir::func::FuncOp function)
      : function(function), symbols(graph::getTypicalValues(function)) {}

  double evaluate(const Size &size) const {
    return static_cast<double>(size.evaluate(symbols));
  }
  double count(mlir::Value tensor) const;
  double getBytes(mlir::ValueRange tensors) const;
  /// Those of its operands or of its results, whichever are more.
  double getBytes(StartOpInterface start) const;

  /// How many bytes the fetches, or the other starts, may hold at once. It is a
  /// multiple of the size in which the median byte travels, so it grows with a
  /// model's layers, and not with their number or with one large table.
  double getWindow(bool ofFetches) const;

private:
  mlir::func::FuncOp function;
  llvm::ArrayRef<int64_t> symbols;
};

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_TRAFFIC_H
