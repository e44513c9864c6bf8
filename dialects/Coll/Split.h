//===- Split.h - How one dimension is cut -----------------------*- C++ -*-===//

#ifndef HEDDLE_COLL_SPLIT_H
#define HEDDLE_COLL_SPLIT_H

#include "Graph/Size.h"

namespace heddle::coll {

class MeshAttr;
using graph::Size;
using graph::Sizes;

/// Names of a mesh's axes.
using Axes = llvm::SmallVector<mlir::StringAttr, 2>;
using AxesRef = llvm::ArrayRef<mlir::StringAttr>;

/// One digit of a dimension's index. The first axis cuts it into shards of
/// `ceil(extent / ranks)`, and each further one cuts those again.
struct Part {
  Size extent;
  Axes axes = {};

  bool operator==(const Part &) const = default;
};

/// A dimension as the product of its parts, from the outermost. They let a
/// split pass through reshapes: heads that are cut stay so when they merge with
/// a batch that is cut too.
using Split = llvm::SmallVector<Part, 1>;
/// A split for each dimension.
using Placement = llvm::SmallVector<Split, 4>;

/// A split as an attribute has it. A lone part is the whole dimension, and its
/// extent is 0. Without parts, the dimension is open.
using StatedSplits = std::vector<Split>;

Axes getAxes(const Split &split);
Axes getAxes(const Placement &placement);
Placement getWhole(llvm::ArrayRef<Size> shape);

/// The same split in the fewest parts, without the axes that have one rank.
Split normalize(const Split &split, MeshAttr mesh);

/// The same split in parts that end where `extents`, which multiply to the
/// dimension's, do; grouped by those. Nothing, if a border falls inside a
/// shard.
std::optional<Placement> cut(const Split &split, llvm::ArrayRef<Size> extents,
                             MeshAttr mesh);

/// Rewrites two splits of a dimension with parts of equal extents, if it can.
bool align(Split &lhs, Split &rhs, MeshAttr mesh);

/// Drops the axes that `isDropped`, and those that cut their shards further.
Split drop(Split split, llvm::function_ref<bool(mlir::StringAttr)> isDropped,
           MeshAttr mesh);

inline llvm::hash_code hash_value(const Part &part) {
  return llvm::hash_combine(part.extent, llvm::hash_combine_range(part.axes));
}

inline llvm::hash_code hash_value(const Split &split) {
  return llvm::hash_combine_range(split);
}

inline llvm::hash_code hash_value(const StatedSplits &splits) {
  return llvm::hash_combine_range(splits);
}

} // namespace heddle::coll

#endif // HEDDLE_COLL_SPLIT_H
