//===- Coll.h - The coll dialect --------------------------------*- C++ -*-===//

#ifndef HEDDLE_COLL_COLL_H
#define HEDDLE_COLL_COLL_H

#include "Coll/Split.h"
#include "Graph/Graph.h"

namespace heddle::coll {

constexpr unsigned kMaxAxes = 8;
constexpr int64_t kMaxRanks = 1 << 24;

constexpr llvm::StringLiteral kMeshAttr = "coll.mesh";
constexpr llvm::StringLiteral kPlacementAttr = "coll.placement";
constexpr llvm::StringLiteral kStageAttr = "coll.stage";
constexpr llvm::StringLiteral kMemoryAttr = "coll.memory";
constexpr llvm::StringLiteral kBlockingAttr = "coll.blocking";
constexpr llvm::StringLiteral kChunkAttr = "coll.chunk";
constexpr llvm::StringLiteral kFactorsAttr = "coll.factors";
constexpr llvm::StringLiteral kCoordinatesAttr = "coll.coordinates";
constexpr llvm::StringLiteral kWholeAttr = "coll.whole";

inline Axes toAxes(mlir::ArrayAttr names) {
  return Axes(names.getAsRange<mlir::StringAttr>());
}

inline mlir::ArrayAttr toArray(mlir::MLIRContext *context, AxesRef axes) {
  return mlir::ArrayAttr::get(context,
                              llvm::to_vector_of<mlir::Attribute>(axes));
}

/// Whether an axis of a `coll.split` stands for some that the compiler chooses.
inline bool isInferred(mlir::StringAttr axis) {
  return axis.strref().starts_with("?");
}

} // namespace heddle::coll

#include "Coll/dialects.h.inc"
#include "Coll/interfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "Coll/attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "Coll/types.h.inc"
#define GET_OP_CLASSES
#include "Coll/ops.h.inc"

namespace heddle::coll {

/// The mesh of the function that is, or holds, `op`. It may be null.
MeshAttr getMesh(mlir::Operation *op);

/// In a partitioned function, the index of the symbol that is the coordinate on
/// the first axis. Those of the other axes follow, and are the last symbols.
std::optional<unsigned> getFirstCoordinate(mlir::func::FuncOp function);

} // namespace heddle::coll

#endif // HEDDLE_COLL_COLL_H
