//===- Views.h - What is known of views and their accesses ------*- C++ -*-===//

#ifndef HEDDLE_ANALYSIS_VIEWS_H
#define HEDDLE_ANALYSIS_VIEWS_H

#include "Tile/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace heddle {

/// The kernel argument that `view` is, or narrows.
mlir::BlockArgument getRoot(mlir::Value view);

tile::FactsAttr getFacts(mlir::Value view);

/// Equal for views whose accesses may touch the same bytes.
unsigned getAliasClass(mlir::Value view);

/// The view that `op` reads or writes, if it does.
mlir::Value getAccessedView(mlir::Operation *op);
bool writesView(mlir::Operation *op);

/// How a kernel uses the memory of each alias class.
class MemoryUses {
public:
  explicit MemoryUses(mlir::func::FuncOp kernel);

  bool isWritten(mlir::Value view) const {
    return written.contains(getAliasClass(view));
  }
  unsigned countAccesses(mlir::Value view) const {
    return accesses.lookup(getAliasClass(view));
  }
  bool isOnlyAccumulated(mlir::Value view) const {
    return sums.lookup(getAliasClass(view)) == countAccesses(view);
  }
  /// Whether an atomic orders the kernel's other accesses.
  bool isOrdered() const { return ordered; }

private:
  llvm::DenseSet<unsigned> written;
  llvm::DenseMap<unsigned, unsigned> accesses, sums;
  bool ordered = false;
};

/// Whether the scalar `value` is provably a multiple of `factor`, a power of 2.
bool isMultipleOf(mlir::Value value, int64_t factor);

bool isNonNegative(mlir::Value value);

/// What is known at compile time of a window on a view.
struct WindowFacts {
  WindowFacts(mlir::Value view, mlir::ValueRange offsets,
              llvm::ArrayRef<int32_t> dims);

  template <typename Op>
  explicit WindowFacts(Op access)
      : WindowFacts(access.getView(), access.getOffsets(), access.getDims()) {}

  /// The dimension of the tile that is contiguous in memory, if one is.
  std::optional<unsigned> innerDim;
  /// The elements in 16 bytes, if rows of the tensor start on such a boundary,
  /// and otherwise 1.
  unsigned vector = 1;
  /// The window starts at a multiple of `vector`.
  bool startsAligned = false;
  /// The view's bounds never cut a vector.
  bool endsAligned = false;
  bool isNarrowed = false;
};

} // namespace heddle

#endif // HEDDLE_ANALYSIS_VIEWS_H
