//===- Tile.h - The tile dialect --------------------------------*- C++ -*-===//

#ifndef HEDDLE_TILE_TILE_H
#define HEDDLE_TILE_TILE_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace heddle::tile {

/// The version of the tile format that this build writes.
constexpr int kFormatVersion = 1;

constexpr llvm::StringLiteral kVersionAttr = "tile.version";
constexpr llvm::StringLiteral kWarpsAttr = "tile.warps";
constexpr llvm::StringLiteral kStagesAttr = "tile.stages";
constexpr llvm::StringLiteral kPersistentAttr = "tile.persistent";
constexpr llvm::StringLiteral kRequireAttr = "tile.require";
constexpr llvm::StringLiteral kExactAttr = "tile.exact";
constexpr llvm::StringLiteral kNameAttr = "tile.name";
constexpr llvm::StringLiteral kFactsAttr = "tile.facts";

/// Whether `type` is one that a tile may hold.
bool isScalar(mlir::Type type);

inline bool isHalf(mlir::Type type) { return type.isF16() || type.isBF16(); }

/// The type of an element in memory, where a boolean is a byte.
mlir::Type getStoredType(mlir::Type element);

/// Whether a tensor type's rank and size are within the limits of a tile.
bool hasTileShape(mlir::Type type);

inline bool isTile(mlir::Value value) {
  return mlir::isa<mlir::RankedTensorType>(value.getType());
}

/// The last dimension whose extent is not 1, or else the first.
unsigned getLastLongDim(llvm::ArrayRef<int64_t> shape);

/// The shape of a tile; empty for a scalar.
llvm::ArrayRef<int64_t> getShape(mlir::Type type);

inline int64_t countElements(mlir::Type type) {
  return mlir::ShapedType::getNumElements(getShape(type));
}

/// A tile or scalar like `type`, made of `element`.
mlir::Type withElement(mlir::Type type, mlir::Type element);

/// A tile like `type`, with `extent` on `dim` and no layout.
mlir::RankedTensorType withExtent(mlir::Type type, unsigned dim,
                                  int64_t extent);

/// The bytes that an element of a tile, or a scalar, takes in memory.
unsigned getElementBytes(mlir::Type type);

/// Whether `type` says what the codes of a narrow type stand for.
bool isFormat(mlir::Type type);
bool isFloatFormat(mlir::Type type);

} // namespace heddle::tile

#include "Tile/dialects.h.inc"
#include "Tile/enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "Tile/attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "Tile/types.h.inc"
#define GET_OP_CLASSES
#include "Tile/ops.h.inc"

namespace heddle::tile {

/// The ops that use `view` or a narrowing of it, each after its view's.
llvm::SmallVector<mlir::Operation *> findViewUsers(mlir::Value view);

/// Checks that `offsets` and `dims` place a tile like `type` in `view`.
mlir::LogicalResult verifyWindow(mlir::Operation *op, ViewType view,
                                 mlir::ValueRange offsets,
                                 llvm::ArrayRef<int32_t> dims,
                                 llvm::ArrayRef<int64_t> shape,
                                 mlir::Type element);

/// Checks for `rank` indices, each an i64 tile of the shape of `like`.
mlir::LogicalResult verifyIndices(mlir::Operation *op, mlir::ValueRange indices,
                                  size_t rank, mlir::Type like);

/// Checks that `order` holds each number below its size.
mlir::LogicalResult verifyOrder(mlir::Operation *op,
                                llvm::ArrayRef<int32_t> order);

/// Checks the shapes of a matrix product.
mlir::LogicalResult verifyProduct(mlir::Operation *op,
                                  mlir::RankedTensorType lhs,
                                  mlir::RankedTensorType rhs,
                                  mlir::RankedTensorType result);

} // namespace heddle::tile

#endif // HEDDLE_TILE_TILE_H
