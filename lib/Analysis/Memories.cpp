//===- Memories.cpp - Where a graph's tensors lie -------------------------===//

#include "heddle/Analysis/Memories.h"

using namespace mlir;
using namespace heddle;

StringAttr heddle::getMemory(Value tensor) {
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    return unlessDevice(cast<func::FuncOp>(argument.getOwner()->getParentOp())
                            .getArgAttrOfType<StringAttr>(
                                argument.getArgNumber(), coll::kMemoryAttr));
  Operation *op = tensor.getDefiningOp();
  if (auto keep = dyn_cast<coll::KeepOp>(op))
    return unlessDevice(keep.getMemoryAttr());
  if (auto done = dyn_cast<coll::DoneOp>(op))
    if (auto transfer = done.getPending().getDefiningOp<coll::TransferOp>())
      return unlessDevice(transfer.getToAttr());
  return unlessDevice(
      op->getRawDictionaryAttrs().getAs<StringAttr>(coll::kMemoryAttr));
}

StringAttr heddle::getResultMemory(func::FuncOp function, unsigned index) {
  if (BlockArgument updated = graph::getUpdated(function, index))
    return getMemory(updated);
  return unlessDevice(
      function.getResultAttrOfType<StringAttr>(index, coll::kMemoryAttr));
}
