//===- Sweep.h - A block of element-wise work as one loop -------*- C++ -*-===//

#ifndef HEDDLE_TARGET_CPU_SWEEP_H
#define HEDDLE_TARGET_CPU_SWEEP_H

#include "LoopEmitter.h"

namespace heddle::cpu {

/// A block that only loads, maps and stores rows of one length can run a vector
/// at a time from its first op to its last, with every tile in registers. An
/// update in place, or of several tensors, otherwise takes a loop for each tile
/// and a trip through scratch memory.
///
/// Returns whether `block` is such, and gains by it. Its ops on scalars then
/// depend on none of its ops on tiles.
bool canSweep(const LoopEmitter &b, mlir::Block &block);

/// Whether `op` reads or makes a tile.
bool isOnTiles(mlir::Operation &op);

/// Lowers the ops on tiles, after those on scalars. `otherwise` must lower them
/// as usual, for when a window is cut or partly overlaps one that is written.
void sweep(LoopEmitter &b, mlir::Block &block,
           llvm::function_ref<void()> otherwise);

} // namespace heddle::cpu

#endif // HEDDLE_TARGET_CPU_SWEEP_H
