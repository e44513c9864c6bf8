//===- SwapHopper.h - Calls for the ops of sm_90 ----------------*- C++ -*-===//

#ifndef HEDDLE_LIB_TARGET_SIMULATOR_SWAPHOPPER_H
#define HEDDLE_LIB_TARGET_SIMULATOR_SWAPHOPPER_H

#include "Accumulators.h"
#include "CallEmitter.h"

namespace heddle {

class HopperSwapper {
public:
  HopperSwapper(CallEmitter &b, mlir::func::FuncOp function)
      : b(b), flow(function) {}

  bool readsAccumulators(mlir::Operation *op) const {
    return !flow.getReads(op).empty();
  }
  /// Tells the machine of the results of wgmmas that `op` reads.
  void tellOfReads(mlir::Operation *op);
  Swapped swap(mlir::Operation *op);
  /// Comes after the last swap, and before any op is erased.
  void finish();

private:
  void swapCopy(sim::Op kind, mlir::Value addresses, uint32_t map,
                mlir::ValueRange coordinates);
  llvm::SmallVector<mlir::Value> swapWgmma(hopper::WgmmaOp op);
  void tellOfAccumulators(hopper::WgmmaOp source, sim::AccumulatorEvent event);

  CallEmitter &b;
  AccumulatorFlow flow;
  /// The position of each wgmma's call, which its readers name. In a loop a
  /// reader may come first, so its operand is filled in at the end.
  llvm::DenseMap<mlir::Operation *, uint32_t> positions;
  llvm::SmallVector<std::pair<mlir::LLVM::ConstantOp, mlir::Operation *>>
      positionUses;
  /// The memory in which each wgmma leaves its results.
  llvm::DenseMap<mlir::Operation *, mlir::Value> buffers;
};

} // namespace heddle

#endif // HEDDLE_LIB_TARGET_SIMULATOR_SWAPHOPPER_H
