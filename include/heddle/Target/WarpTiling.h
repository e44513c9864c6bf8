//===- WarpTiling.h - A dot as instructions of one warp ---------*- C++ -*-===//

#ifndef HEDDLE_TARGET_WARPTILING_H
#define HEDDLE_TARGET_WARPTILING_H

#include "heddle/Target/MatrixInstruction.h"

namespace heddle {

/// A dot as instructions of one warp. A product does not care in which order
/// its rows, columns or K are numbered, so long as all three matrices agree.
/// Hence an instruction's indices may stand for any bits of the tile's
/// coordinates, and the accumulator's layout decides which.
class WarpTiling {
public:
  enum Axis : uint8_t { M, N, K };

  /// The tiling whose operands are quickest to read.
  WarpTiling(const MatrixInstruction &instruction, const layout::Layout &acc,
             int64_t depth);

  /// The tiling that takes the left operand as it lies in `lhs`, if any does.
  static std::optional<WarpTiling> around(const layout::Layout &lhs,
                                          const MatrixInstruction &instruction,
                                          const layout::Layout &acc,
                                          int64_t depth);

  layout::Layout getLayout(Side side) const;

  /// Maps the number of a register of one instruction to the point that it
  /// adds.
  layout::BitMatrix getAccRegisters() const;
  layout::BitMatrix getRegisters(Side side) const;

  /// The bits of K that one instruction covers.
  uint32_t getDepthBits() const { return places[K].usedOutputs(); }

  /// K advances in steps of this, within which instructions may interleave.
  int64_t getStep() const;

private:
  void placeDepth(llvm::ArrayRef<uint32_t> lanes);
  layout::Space getSpace(Side side) const;
  layout::BitMatrix toPoints(llvm::ArrayRef<MatrixInstruction::Step> steps,
                             const layout::Space &space, Axis rows,
                             Axis columns) const;

  const MatrixInstruction *instruction;
  layout::Layout acc;
  int64_t depth;
  /// For each axis, maps the instruction's index to the tile's coordinate.
  std::array<layout::BitMatrix, 3> places;
};

} // namespace heddle

#endif // HEDDLE_TARGET_WARPTILING_H
