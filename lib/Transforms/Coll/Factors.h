//===- Factors.h - How an op's work may be split ----------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_FACTORS_H
#define HEDDLE_TRANSFORMS_COLL_FACTORS_H

#include "Coll/Coll.h"

namespace heddle::coll {

/// An op's rule, refined for sharding: a dimension is a product of factors, so
/// that reshapes and slices at round places have them too. A split of each
/// factor gives each tensor a placement under which no rank needs another's
/// data. Only what a factor that the result lacks adds up is left to combine.
class Factors {
public:
  static constexpr int kWhole = graph::Rule::kWhole;

  struct Piece {
    Size extent;
    int factor = kWhole;
  };
  using Dim = llvm::SmallVector<Piece, 1>;

  /// Nothing, for an op that needs all its tensors whole.
  static std::optional<Factors> of(mlir::Operation *op);

  /// Tensors count through the operands that have factors, and the result.
  unsigned getResult() const { return tensors.size() - 1; }
  llvm::ArrayRef<Dim> getDims(unsigned tensor) const { return tensors[tensor]; }

  /// What a tensor's placement says of the factors.
  Placement project(unsigned tensor, const Placement &placement,
                    MeshAttr mesh) const;
  /// The placement that a split of the factors gives a tensor.
  Placement compose(unsigned tensor, const Placement &factors,
                    MeshAttr mesh) const;
  /// The axes over which that leaves the result to be combined.
  Axes getReduced(const Placement &factors) const;

  Sizes extents;
  /// The factors that indices address, of which a rank's share must be one run.
  llvm::SmallVector<int> addressed;

private:
  struct Finder;

  llvm::SmallVector<llvm::SmallVector<Dim>> tensors;
};

/// Whether a dimension of a gather's source or a scatter's result just follows
/// one of the indices, as a batch does.
bool isBatch(const Factors &factors, unsigned tensor, unsigned dim);

/// As `cut`, but it gives up axes, from the last, until it can.
Placement cutLoosely(Split split, llvm::ArrayRef<Size> extents, MeshAttr mesh);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_FACTORS_H
