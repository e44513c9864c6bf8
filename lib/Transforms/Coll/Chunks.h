//===- Chunks.h - Tensors and collectives, in pieces ------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_CHUNKS_H
#define HEDDLE_TRANSFORMS_COLL_CHUNKS_H

#include "../Graph/TensorBuilder.h"

#include "Coll/Coll.h"

namespace heddle::coll {

/// The elements from `offset` on along one dimension.
struct Chunk {
  int64_t offset, extent;
};

/// `count` chunks of about one size, which start at multiples of `unit`.
llvm::SmallVector<Chunk> divide(int64_t extent, int64_t count, int64_t unit);

graph::TensorType withExtent(mlir::Value tensor, unsigned dim,
                             const Size &extent);
mlir::Value slice(graph::TensorBuilder &b, mlir::Value tensor, unsigned dim,
                  Chunk chunk);
mlir::Value join(graph::TensorBuilder &b, llvm::ArrayRef<mlir::Value> pieces,
                 unsigned dim, llvm::ArrayRef<Chunk> chunks);

/// A copy of `op` that takes `operands`, and gives a `type`.
mlir::Value redo(graph::TensorBuilder &b, mlir::Operation *op,
                 mlir::ValueRange operands, graph::TensorType type);
/// Applies a map of one tensor to another, of any shape.
mlir::Value reapply(graph::TensorBuilder &b, mlir::Operation *map,
                    mlir::Value tensor);

/// Starts one of the `count` pieces of `model`.
StartOpInterface startChunk(graph::TensorBuilder &b, StartOpInterface model,
                            mlir::Value input, mlir::Type output, size_t index,
                            size_t count);
/// Waits for `starts` where `whole` was waited for, and gives its readers their
/// results, joined. Returns those results.
llvm::SmallVector<mlir::Value> replace(StartOpInterface whole,
                                       llvm::ArrayRef<StartOpInterface> starts,
                                       unsigned dim,
                                       llvm::ArrayRef<Chunk> chunks);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_CHUNKS_H
