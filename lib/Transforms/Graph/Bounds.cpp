//===- Bounds.cpp - How large sizes and indices are -----------------------===//

#include "Bounds.h"

#include "llvm/Support/MathExtras.h"

using namespace mlir;

namespace heddle::graph {

static std::optional<int64_t> evaluateExactly(const Size::Atom &atom,
                                              ArrayRef<int64_t> symbols) {
  if (atom.kind == Size::Atom::Symbol)
    return symbols[atom.index];
  std::optional<int64_t> dividend = evaluateExactly(atom.operands[0], symbols),
                         divisor = evaluateExactly(atom.operands[1], symbols);
  if (dividend && divisor && atom.kind == Size::Atom::Clamp)
    return Size(*dividend).clamp(*divisor).getConstant();
  if (!dividend || !divisor ||
      llvm::divideSignedWouldOverflow(*dividend, *divisor))
    return std::nullopt;
  return *divisor ? llvm::divideFloorSigned(*dividend, *divisor) : 0;
}

std::optional<int64_t> evaluateExactly(const Size &size,
                                       ArrayRef<int64_t> symbols) {
  int64_t sum = 0;
  for (const Size::Term &term : size.getTerms()) {
    int64_t value = term.coefficient;
    for (const Size::Atom &atom : term.atoms) {
      std::optional<int64_t> factor = evaluateExactly(atom, symbols);
      if (!factor || llvm::MulOverflow(value, *factor, value))
        return std::nullopt;
    }
    if (llvm::AddOverflow(sum, value, sum))
      return std::nullopt;
  }
  return sum;
}

bool isInside(const Size &index, ArrayRef<Size> shape, const Size &extent,
              ArrayRef<int64_t> symbols) {
  if (llvm::any_of(shape,
                   [&](const Size &count) { return !count.evaluate(symbols); }))
    return true;
  std::optional<int64_t> start = evaluateExactly(index.getIntercept(), symbols);
  if (!start)
    return false;
  int64_t lowest = *start, highest = *start;
  for (auto [dim, count] : llvm::enumerate(shape)) {
    std::optional<int64_t> slope =
        evaluateExactly(index.getSlope(dim), symbols);
    int64_t span = 0;
    if (!slope || llvm::MulOverflow(*slope, count.evaluate(symbols) - 1, span))
      return false;
    int64_t &end = span < 0 ? lowest : highest;
    if (llvm::AddOverflow(end, span, end))
      return false;
  }
  return lowest >= 0 && highest < extent.evaluate(symbols);
}

bool isAlwaysInside(const Size &index, ArrayRef<Size> shape,
                    const Size &extent) {
  Size lowest = index.getIntercept(), highest = lowest;
  for (auto [dim, count] : llvm::enumerate(shape)) {
    Size slope = index.getSlope(dim);
    if (slope.isNonNegative())
      highest = highest + slope * (count - 1);
    else if ((0 - slope).isNonNegative())
      lowest = lowest + slope * (count - 1);
    else
      return false;
  }
  return lowest.isNonNegative() && (extent - 1 - highest).isNonNegative();
}

} // namespace heddle::graph
