//===- WarpDot.h - A dot as instructions of one warp ------------*- C++ -*-===//

#ifndef HEDDLE_CONVERSION_WARPDOT_H
#define HEDDLE_CONVERSION_WARPDOT_H

#include "heddle/Conversion/ThreadEmitter.h"
#include "heddle/Target/WarpTiling.h"

namespace heddle::simt {

/// Walks K in steps, and holds only one step's operands in registers. A
/// vendor's subclass has the instruction.
class WarpDot {
public:
  using Values = Emitter::Values;

  WarpDot(ThreadEmitter &b, block::DotOp dot);
  virtual ~WarpDot() = default;

  /// Does all of it: for each step `read` and `multiply`, and then `finish`.
  void run();

  int64_t countSteps() const { return depth / tiling.getStep(); }
  void read(int64_t step);
  /// Updates share `part` of `parts` of the accumulators.
  void multiply(int64_t step, unsigned part = 0, unsigned parts = 1);
  void finish();

protected:
  struct Operand {
    Fragment fragment;
    /// The points of one instruction's registers.
    BitMatrix steps;
    /// Empty if it came in registers.
    std::optional<SharedAccess> access;
    /// Those that have been read.
    Values registers;
  };

  /// Reads the registers of the instruction at `point`, and perhaps others.
  virtual void read(Operand &operand, uint32_t point);
  /// Puts an operand's elements in the form that `issue` takes.
  virtual Values pack(mlir::ValueRange elements) = 0;
  virtual Values issue(mlir::ValueRange lhs, mlir::ValueRange rhs,
                       mlir::ValueRange acc) = 0;

  ThreadEmitter &b;
  block::DotOp dot;
  const MatrixInstruction &instruction;

private:
  std::unique_ptr<Operand> makeOperand(Side side) const;
  llvm::SmallVector<uint32_t> getDepths(int64_t step) const;
  uint32_t getPoint(Side side, uint32_t patch, uint32_t k) const;

  const Fragment &acc;
  const int64_t depth;
  const WarpTiling tiling;
  std::array<std::unique_ptr<Operand>, 2> operands;
  /// The accumulators of each instruction, by the point of the first.
  llvm::SmallVector<std::pair<uint32_t, Values>> patches;
  llvm::DenseMap<std::pair<Operand *, uint32_t>, Values> packed;
};

} // namespace heddle::simt

#endif // HEDDLE_CONVERSION_WARPDOT_H
