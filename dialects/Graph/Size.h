//===- Size.h - Integers with symbols ---------------------------*- C++ -*-===//

#ifndef HEDDLE_GRAPH_SIZE_H
#define HEDDLE_GRAPH_SIZE_H

#include "mlir/IR/OpImplementation.h"

#include <compare>
#include <vector>

namespace heddle::graph {

/// A polynomial with integer coefficients, in a normal form. MLIR's affine
/// expressions have none for the products of symbols that reshapes make.
/// Equal sizes are equal for all values of the symbols, and unequal ones may
/// be. Arithmetic wraps.
class Size {
public:
  struct Atom {
    enum Kind : uint8_t { Symbol, Quotient, Clamp, Coordinate } kind;
    unsigned index = 0;
    /// A quotient's dividend and divisor. It rounds down, and by zero it is 0.
    /// For a clamp, the value and its upper bound.
    std::vector<Size> operands;

    bool operator==(const Atom &) const = default;
    std::strong_ordering operator<=>(const Atom &other) const;
  };

  struct Term {
    std::vector<Atom> atoms;
    int64_t coefficient;

    bool operator==(const Term &) const = default;
    std::strong_ordering operator<=>(const Term &) const = default;
  };

  Size(int64_t value = 0);
  static Size symbol(unsigned index);
  static Size coordinate(unsigned index);

  bool operator==(const Size &) const = default;
  friend Size operator+(const Size &lhs, const Size &rhs);
  friend Size operator*(const Size &lhs, const Size &rhs);
  friend Size operator-(const Size &lhs, const Size &rhs) {
    return lhs + rhs * -1;
  }
  Size floorDiv(const Size &divisor) const;
  Size ceilDiv(const Size &divisor) const {
    return (*this + divisor - 1).floorDiv(divisor);
  }
  /// The polynomial that gives this one when multiplied by `divisor`.
  std::optional<Size> exactDiv(const Size &divisor) const;
  /// `max(0, min(*this, limit))`: the extent of a shard that may be cut short.
  Size clamp(const Size &limit) const;
  /// Puts `values[i]` in place of each symbol `i`.
  Size withSymbols(llvm::ArrayRef<Size> values) const;

  llvm::ArrayRef<Term> getTerms() const { return terms; }
  std::optional<int64_t> getConstant() const;
  bool isMultipleOf(int64_t factor) const;
  /// Whether it is provably at least 0, whatever the symbols are.
  bool isNonNegative() const;
  /// One more than the highest index of a symbol, or of a coordinate.
  unsigned count(Atom::Kind kind) const;
  /// Its value, if it has no coordinates.
  int64_t evaluate(llvm::ArrayRef<int64_t> symbols) const;

  bool isLinearInCoordinates() const;
  /// Of a size that is: the factor of one coordinate, and the value at 0.
  Size getSlope(unsigned coordinate) const;
  Size getIntercept() const;
  Size withCoordinates(llvm::ArrayRef<Size> values) const;

  static mlir::ParseResult parse(mlir::AsmParser &parser, Size &size);
  friend llvm::raw_ostream &operator<<(llvm::raw_ostream &stream,
                                       const Size &size);
  std::string str() const;
  friend llvm::hash_code hash_value(const Size &size);

private:
  explicit Size(std::vector<Term> unsorted);

  std::vector<Term> terms;
};

using Sizes = llvm::SmallVector<Size, 4>;

inline llvm::hash_code hash_value(const Sizes &sizes) {
  return llvm::hash_combine_range(sizes);
}

Size product(llvm::ArrayRef<Size> sizes);
Sizes getRowMajorStrides(llvm::ArrayRef<Size> shape);
/// `d0`, `d1` ...
Sizes getCoordinates(unsigned rank);
/// An element's place in row-major order, as a function of its coordinates.
Size getFlatIndex(llvm::ArrayRef<Size> shape);

} // namespace heddle::graph

#endif // HEDDLE_GRAPH_SIZE_H
