//===- Fusion.h - Which tiles the CPU keeps in memory -----------*- C++ -*-===//

#ifndef HEDDLE_TARGET_CPU_FUSION_H
#define HEDDLE_TARGET_CPU_FUSION_H

#include "heddle/Analysis/Views.h"

namespace heddle::cpu {

/// A tile is either *fused*: computed, a vector at a time, inside each loop
/// that reads it; or stored in scratch memory by a loop of its own. A tile
/// fuses if that computes nothing twice, or only what is cheap.
class Fusion {
public:
  explicit Fusion(mlir::func::FuncOp kernel);

  bool isFused(mlir::Value tile) const { return uses.lookup(tile).isFused; }

  /// Whether a load from `view` gives the same at any time.
  bool isConstant(mlir::Value view) const {
    return !memory.isWritten(view) && !memory.isOrdered();
  }

  /// The op in `tile`'s own block after which nothing reads it.
  mlir::Operation *getLastReader(mlir::Value tile) const {
    return uses.lookup(tile).last;
  }

  /// Whether the value that a loop yields in `next` may be computed straight
  /// into the memory of `carried`, which it replaces.
  bool canOverwrite(mlir::BlockArgument carried, mlir::OpOperand &next) const;

private:
  struct Uses {
    bool isFused = false;
    /// Identifies the one loop that reads the tile; null if there are several.
    const void *loop = nullptr;
    mlir::Operation *last = nullptr;
    /// How many fused ops lie between the tile and that loop.
    unsigned depth = 0;
  };

  Uses findUses(mlir::OpResult tile) const;
  bool canDefer(mlir::Operation *op) const;

  MemoryUses memory;
  llvm::DenseMap<mlir::Value, Uses> uses;
};

/// Whether `op` reads its source at computed places, which takes a stored one.
bool readsAnywhere(mlir::Operation *op);

} // namespace heddle::cpu

#endif // HEDDLE_TARGET_CPU_FUSION_H
