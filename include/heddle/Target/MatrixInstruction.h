//===- MatrixInstruction.h - The tensor cores' instructions -----*- C++ -*-===//

#ifndef HEDDLE_TARGET_MATRIXINSTRUCTION_H
#define HEDDLE_TARGET_MATRIXINSTRUCTION_H

#include "Layout/Layout.h"

#include "llvm/ADT/StringRef.h"

#include <array>

namespace heddle {

/// The side of a dot. Its number is also that of the operand.
enum class Side : uint8_t { Lhs, Rhs };

/// The dimension of an operand that is K.
inline unsigned getDepthDim(Side side) { return side == Side::Lhs ? 1 : 0; }

/// What an instruction multiplies.
enum class Factor : uint8_t {
  F16,
  BF16,
  TF32,
  F32,
  F64,
  S8,
  U8,
  E4M3,
  E5M2,
  E4M3FNUZ,
  E5M2FNUZ
};

/// How the warps of a block share out an accumulator.
enum class Split : uint8_t {
  /// Warps for which there are no rows hold copies.
  RowsOnly,
  /// A row stays in one warp if it can, for a reduction or another dot.
  RowsFirst,
  /// Each warp's share is near a square, so that it reads the least.
  Square,
};

/// The most of K that may be summed at a coarse instruction's precision.
constexpr unsigned kMaxCoarseDepth = 128;

/// A tensor-core instruction: `rows` x N x `depth`, for N up to `maxColumns`.
struct MatrixInstruction {
  /// The row and the column that one bit of an index adds.
  using Step = std::array<unsigned, 2>;
  /// Where the threads of a warp hold a matrix.
  struct Holding {
    llvm::ArrayRef<Step> registers, lanes;
  };

  llvm::StringRef name;
  /// Of the left operand and the right. Only those of 8 bits may differ.
  Factor factor, rhsFactor;
  unsigned rows, depth, columnStep, maxColumns;
  /// Operands in shared memory may be contiguous along M or N.
  bool isFlexible;
  /// If plain loads bring its operands: the neighbours along K that make a full
  /// vector. Otherwise 0.
  unsigned run;
  Holding acc;
  /// These two are for an instruction of one warp, which takes registers.
  Holding lhs, rhs;
  /// This is for one of a group of warps, which reads shared memory, and runs
  /// while they carry on.
  llvm::ArrayRef<Step> warps;
  /// Its sums keep fewer bits than their type has.
  bool isCoarse = false;

  bool isOfOneWarp() const { return warps.empty(); }
  unsigned getWarps() const { return 1U << warps.size(); }
  const Holding &getHolding(Side side) const {
    return side == Side::Lhs ? lhs : rhs;
  }

  /// The layout of an accumulator in a block of `blockWarps`.
  layout::Layout getLayout(layout::Shape shape, unsigned blockWarps,
                           Split split) const;
};

/// Of two that take the same factors, the faster comes first.
extern const llvm::ArrayRef<MatrixInstruction> kHopperInstructions,
    kAmpereInstructions, kAdaInstructions, kCdna2Instructions,
    kCdna3Instructions, kCdna4Instructions;

} // namespace heddle

#endif // HEDDLE_TARGET_MATRIXINSTRUCTION_H
