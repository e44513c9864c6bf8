//===- Graph.h - The graph dialect ------------------------------*- C++ -*-===//

#ifndef HEDDLE_GRAPH_GRAPH_H
#define HEDDLE_GRAPH_GRAPH_H

#include "Graph/Size.h"
#include "Tile/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace heddle::graph {

/// The version of the graph format that this build writes.
constexpr int kFormatVersion = 1;
constexpr unsigned kMaxRank = 16;

constexpr llvm::StringLiteral kVersionAttr = "graph.version";
constexpr llvm::StringLiteral kSymbolsAttr = "graph.symbols";
constexpr llvm::StringLiteral kConditionsAttr = "graph.conditions";
constexpr llvm::StringLiteral kReasonsAttr = "graph.reasons";
constexpr llvm::StringLiteral kNameAttr = "graph.name";
constexpr llvm::StringLiteral kDtypeAttr = "graph.dtype";
constexpr llvm::StringLiteral kStridesAttr = "graph.strides";
constexpr llvm::StringLiteral kUnalignedAttr = "graph.unaligned";
constexpr llvm::StringLiteral kScalarAttr = "graph.scalar";
constexpr llvm::StringLiteral kSymbolAttr = "graph.symbol";
constexpr llvm::StringLiteral kConstantAttr = "graph.constant";
constexpr llvm::StringLiteral kDonatedAttr = "graph.donated";
constexpr llvm::StringLiteral kUpdatesAttr = "graph.updates";

/// How the dimensions of an op's tensors relate. Each is a *factor*, as a
/// letter of an einsum is, or is `kWhole`: the op may touch it anywhere. A
/// factor that the result lacks is reduced, and one that an operand lacks is
/// broadcast.
struct Rule {
  static constexpr int kWhole = -1;
  using Factors = llvm::SmallVector<int>;

  llvm::SmallVector<Factors> operands;
  Factors result;

  /// Checks the ranks of `op`'s tensors, and that each factor has one extent.
  mlir::LogicalResult verify(mlir::Operation *op) const;
  Sizes getExtents(mlir::Operation *op) const;
};

} // namespace heddle::graph

#include "Graph/dialects.h.inc"
#include "Graph/enums.h.inc"
#include "Graph/interfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "Graph/attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "Graph/types.h.inc"
#define GET_OP_CLASSES
#include "Graph/ops.h.inc"

namespace heddle::graph {

inline TensorType getType(mlir::Value tensor) {
  return mlir::cast<TensorType>(tensor.getType());
}

inline llvm::ArrayRef<Size> getShape(mlir::Value tensor) {
  return getType(tensor).getShape();
}

inline mlir::Type getElement(mlir::Value tensor) {
  return getType(tensor).getElementType();
}

inline int64_t countElements(mlir::Value tensor,
                             llvm::ArrayRef<int64_t> symbols) {
  return getType(tensor).getNumElements().evaluate(symbols);
}

/// The function of a graph or of a plan, or of a kernel's module. It may be
/// null.
mlir::func::FuncOp getFunction(mlir::ModuleOp module);

/// The typical value of each symbol.
llvm::ArrayRef<int64_t> getTypicalValues(mlir::func::FuncOp function);

Sizes getArgumentStrides(mlir::func::FuncOp function, unsigned index);
Sizes getResultStrides(mlir::func::FuncOp function, unsigned index);

/// The argument that a result is written over, if there is one.
mlir::BlockArgument getUpdated(mlir::func::FuncOp function, unsigned result);

bool isScalarArgument(mlir::Value value);

/// The symbols that take their values from an argument of the function.
llvm::SmallVector<unsigned> getBoundSymbols(mlir::BlockArgument argument);

} // namespace heddle::graph

#endif // HEDDLE_GRAPH_GRAPH_H
