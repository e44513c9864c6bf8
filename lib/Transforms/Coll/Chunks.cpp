//===- Chunks.cpp - Tensors and collectives, in pieces --------------------===//

#include "Chunks.h"
#include "Starts.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

using namespace mlir;

namespace heddle::coll {

using graph::Expr;
using graph::getShape;
using graph::TensorBuilder;

SmallVector<Chunk> divide(int64_t extent, int64_t count, int64_t unit) {
  SmallVector<Chunk> chunks;
  auto getBorder = [&](int64_t index) {
    return index == count ? extent
                          : (extent / count * index + unit / 2) / unit * unit;
  };
  for (int64_t index : llvm::seq(count))
    chunks.push_back(
        {getBorder(index), getBorder(index + 1) - getBorder(index)});
  return chunks;
}

graph::TensorType withExtent(Value tensor, unsigned dim, const Size &extent) {
  Sizes shape(getShape(tensor));
  shape[dim] = extent;
  return graph::TensorType::get(shape, graph::getElement(tensor));
}

Value slice(TensorBuilder &b, Value tensor, unsigned dim, Chunk chunk) {
  Sizes indices = graph::getCoordinates(getShape(tensor).size());
  indices[dim] = indices[dim] + chunk.offset;
  return b.view(tensor, withExtent(tensor, dim, chunk.extent).getShape(),
                indices);
}

// A sum of the pads would lose -0, so each element is selected.
Value join(TensorBuilder &b, ArrayRef<Value> pieces, unsigned dim,
           ArrayRef<Chunk> chunks) {
  Sizes shape(getShape(pieces[0])), low(shape.size());
  shape[dim] = chunks.back().offset + chunks.back().extent;
  SmallVector<Value> inputs;
  for (auto [piece, chunk] : llvm::zip(pieces, chunks)) {
    low[dim] = chunk.offset;
    inputs.push_back(b.pad(piece, shape, low));
  }
  inputs.push_back(b.index(shape, Size::coordinate(dim)));
  return b.map("join chunks", inputs, [&](ArrayRef<Expr> x) {
    Expr element = x[0];
    for (size_t index : llvm::seq<size_t>(1, chunks.size()))
      element = select(x.back() < chunks[index].offset, element, x[index]);
    return element;
  });
}

Value redo(TensorBuilder &b, Operation *op, ValueRange operands,
           graph::TensorType type) {
  return clone(b, op, type, operands)->getResult(0);
}

Value reapply(TensorBuilder &b, Operation *map, Value tensor) {
  return redo(b, map, tensor,
              graph::TensorType::get(getShape(tensor),
                                     graph::getElement(map->getResult(0))));
}

StartOpInterface startChunk(TensorBuilder &b, StartOpInterface model,
                            Value input, Type output, size_t index,
                            size_t count) {
  StartOpInterface start = startLike(b, model, input, output);
  start->setAttr(kChunkAttr,
                 b.getDenseI32ArrayAttr({static_cast<int32_t>(index),
                                         static_cast<int32_t>(count)}));
  return start;
}

SmallVector<Value> replace(StartOpInterface whole,
                           ArrayRef<StartOpInterface> starts, unsigned dim,
                           ArrayRef<Chunk> chunks) {
  TensorBuilder b(whole.getDone());
  auto pieces = llvm::map_to_vector(
      starts, [&](StartOpInterface start) { return waitFor(b, start); });
  whole.getDone()->getResult(0).replaceAllUsesWith(
      join(b, pieces, dim, chunks));
  return pieces;
}

} // namespace heddle::coll
