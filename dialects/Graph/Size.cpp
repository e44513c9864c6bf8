//===- Size.cpp - Integers with symbols -----------------------------------===//

#include "Graph/Size.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace heddle::graph;

static int64_t wrappingAdd(uint64_t lhs, uint64_t rhs) { return lhs + rhs; }
static int64_t wrappingMul(uint64_t lhs, uint64_t rhs) { return lhs * rhs; }

static int64_t divide(int64_t dividend, int64_t divisor) {
  if (divisor == 0 || divisor == -1)
    return wrappingMul(dividend, divisor);
  return llvm::divideFloorSigned(dividend, divisor);
}

static int64_t clampTo(int64_t value, int64_t limit) {
  return std::max<int64_t>(0, std::min(value, limit));
}

std::strong_ordering Size::Atom::operator<=>(const Atom &other) const {
  if (auto order = std::tie(kind, index) <=> std::tie(other.kind, other.index);
      order != 0 || operands.empty())
    return order;
  return std::tie(operands[0].terms, operands[1].terms) <=>
         std::tie(other.operands[0].terms, other.operands[1].terms);
}

Size::Size(int64_t value) {
  if (value)
    terms.push_back({{}, value});
}

/// Terms fall by degree, so that the first of a product is the product of the
/// first ones.
Size::Size(std::vector<Term> unsorted) {
  for (Term &term : unsorted)
    llvm::sort(term.atoms);
  llvm::sort(unsorted, [](const Term &lhs, const Term &rhs) {
    return lhs.atoms.size() != rhs.atoms.size()
               ? lhs.atoms.size() > rhs.atoms.size()
               : lhs.atoms < rhs.atoms;
  });
  for (Term &term : unsorted) {
    if (!terms.empty() && terms.back().atoms == term.atoms)
      terms.back().coefficient =
          wrappingAdd(terms.back().coefficient, term.coefficient);
    else
      terms.push_back(std::move(term));
  }
  std::erase_if(terms, [](const Term &term) { return !term.coefficient; });
}

Size Size::symbol(unsigned index) {
  return Size(std::vector<Term>{{{{Atom::Symbol, index, {}}}, 1}});
}

Size Size::coordinate(unsigned index) {
  return Size(std::vector<Term>{{{{Atom::Coordinate, index, {}}}, 1}});
}

namespace heddle::graph {
Size operator+(const Size &lhs, const Size &rhs) {
  std::vector<Size::Term> terms = lhs.terms;
  llvm::append_range(terms, rhs.terms);
  return Size(std::move(terms));
}

Size operator*(const Size &lhs, const Size &rhs) {
  std::vector<Size::Term> terms;
  for (const Size::Term &left : lhs.terms)
    for (const Size::Term &right : rhs.terms) {
      terms.push_back(
          {left.atoms, wrappingMul(left.coefficient, right.coefficient)});
      llvm::append_range(terms.back().atoms, right.atoms);
    }
  return Size(std::move(terms));
}
} // namespace heddle::graph

Size Size::floorDiv(const Size &divisor) const {
  std::optional<int64_t> constant = divisor.getConstant();
  if (constant && (getConstant() || *constant == 0))
    return divide(getConstant().value_or(0), *constant);
  if (std::optional<Size> exact = constant ? exactDiv(divisor) : std::nullopt)
    return *exact;
  std::vector<Term> whole, rest;
  for (const Term &term : terms)
    if (constant > 0 && term.coefficient % *constant == 0)
      whole.push_back({term.atoms, term.coefficient / *constant});
    else
      rest.push_back(term);
  if (!whole.empty())
    return Size(whole) + Size(rest).floorDiv(divisor);
  return Size(std::vector<Term>{{{{Atom::Quotient, 0, {*this, divisor}}}, 1}});
}

Size Size::clamp(const Size &limit) const {
  std::optional<int64_t> value = getConstant(), bound = limit.getConstant();
  if (value && bound)
    return clampTo(*value, *bound);
  return Size(std::vector<Term>{{{{Atom::Clamp, 0, {*this, limit}}}, 1}});
}

Size Size::withSymbols(ArrayRef<Size> values) const {
  auto replace = [&](const Atom &atom) {
    if (atom.operands.empty())
      return atom.kind == Atom::Symbol ? values[atom.index]
                                       : coordinate(atom.index);
    Size first = atom.operands[0].withSymbols(values),
         second = atom.operands[1].withSymbols(values);
    return atom.kind == Atom::Clamp ? first.clamp(second)
                                    : first.floorDiv(second);
  };
  Size sum;
  for (const Term &term : terms)
    sum = sum +
          product(llvm::map_to_vector(term.atoms, replace)) * term.coefficient;
  return sum;
}

std::optional<Size> Size::exactDiv(const Size &divisor) const {
  if (divisor.terms.empty())
    return std::nullopt;
  const Term &leader = divisor.terms.front();
  Size quotient, rest = *this;
  while (!rest.terms.empty()) {
    const Term &first = rest.terms.front();
    Term part{{}, divide(first.coefficient, leader.coefficient)};
    std::ranges::set_difference(first.atoms, leader.atoms,
                                std::back_inserter(part.atoms));
    if (wrappingMul(part.coefficient, leader.coefficient) !=
            first.coefficient ||
        part.atoms.size() + leader.atoms.size() != first.atoms.size())
      return std::nullopt;
    Size step(std::vector<Term>{part});
    quotient = quotient + step;
    rest = rest - step * divisor;
  }
  return quotient;
}

std::optional<int64_t> Size::getConstant() const {
  if (terms.empty())
    return 0;
  if (terms.front().atoms.empty())
    return terms.front().coefficient;
  return std::nullopt;
}

bool Size::isMultipleOf(int64_t factor) const {
  return llvm::all_of(
      terms, [&](const Term &term) { return term.coefficient % factor == 0; });
}

bool Size::isNonNegative() const {
  return llvm::all_of(terms, [](const Term &term) {
    return term.coefficient > 0 &&
           llvm::all_of(term.atoms, [](const Atom &atom) {
             return atom.kind == Atom::Clamp ||
                    llvm::all_of(atom.operands,
                                 std::mem_fn(&Size::isNonNegative));
           });
  });
}

unsigned Size::count(Atom::Kind kind) const {
  unsigned result = 0;
  for (const Term &term : terms)
    for (const Atom &atom : term.atoms) {
      if (atom.kind == kind)
        result = std::max(result, atom.index + 1);
      for (const Size &operand : atom.operands)
        result = std::max(result, operand.count(kind));
    }
  return result;
}

int64_t Size::evaluate(ArrayRef<int64_t> symbols) const {
  int64_t sum = 0;
  for (const Term &term : terms) {
    int64_t value = term.coefficient;
    for (const Atom &atom : term.atoms) {
      assert(atom.kind != Atom::Coordinate);
      auto apply = atom.kind == Atom::Clamp ? clampTo : divide;
      value =
          wrappingMul(value, atom.kind == Atom::Symbol
                                 ? symbols[atom.index]
                                 : apply(atom.operands[0].evaluate(symbols),
                                         atom.operands[1].evaluate(symbols)));
    }
    sum = wrappingAdd(sum, value);
  }
  return sum;
}

bool Size::isLinearInCoordinates() const {
  // A coordinate sorts last in its term.
  return llvm::all_of(terms, [](const Term &term) {
    ArrayRef<Atom> atoms = term.atoms;
    if (!atoms.empty() && atoms.back().kind == Atom::Coordinate)
      atoms = atoms.drop_back();
    return !Size(std::vector<Term>{{atoms.vec(), 1}}).count(Atom::Coordinate);
  });
}

static std::optional<unsigned> getCoordinate(const Size::Term &term) {
  if (term.atoms.empty() || term.atoms.back().kind != Size::Atom::Coordinate)
    return std::nullopt;
  return term.atoms.back().index;
}

Size Size::getSlope(unsigned coordinate) const {
  std::vector<Term> found;
  for (const Term &term : terms)
    if (getCoordinate(term) == coordinate)
      found.push_back(
          {ArrayRef(term.atoms).drop_back().vec(), term.coefficient});
  return Size(std::move(found));
}

Size Size::getIntercept() const {
  Size result = *this;
  std::erase_if(result.terms, getCoordinate);
  return result;
}

Size Size::withCoordinates(ArrayRef<Size> values) const {
  Size result = getIntercept();
  for (auto [coordinate, value] : llvm::enumerate(values))
    result = result + getSlope(coordinate) * value;
  return result;
}

//===----------------------------------------------------------------------===//
// Text
//===----------------------------------------------------------------------===//

/// These keep the products of a tensor's extents small.
constexpr unsigned kMaxTerms = 64, kMaxFactors = 32, kMaxIndex = 4095;

static ParseResult parseFactor(AsmParser &parser, Size &factor) {
  SMLoc loc = parser.getCurrentLocation();
  int64_t value = 0;
  if (OptionalParseResult parsed = parser.parseOptionalInteger(value);
      parsed.has_value()) {
    factor = value;
    return *parsed;
  }
  StringRef word;
  unsigned index = 0;
  if (succeeded(parser.parseOptionalKeyword(&word)) &&
      (word == "floordiv" || word == "clamp")) {
    Size second;
    if (parser.parseLParen() || Size::parse(parser, factor) ||
        parser.parseComma() || Size::parse(parser, second))
      return failure();
    factor = word == "clamp" ? factor.clamp(second) : factor.floorDiv(second);
    return parser.parseRParen();
  }
  if ((!word.starts_with("s") && !word.starts_with("d")) ||
      word.drop_front().getAsInteger(10, index) || index > kMaxIndex)
    return parser.emitError(loc, "expected an integer, a symbol such as s0, a "
                                 "coordinate such as d0, or floordiv");
  factor = word[0] == 's' ? Size::symbol(index) : Size::coordinate(index);
  return success();
}

ParseResult Size::parse(AsmParser &parser, Size &size) {
  SMLoc loc = parser.getCurrentLocation();
  size = 0;
  Size term = succeeded(parser.parseOptionalMinus()) ? -1 : 1;
  for (unsigned factors = 1;; ++factors) {
    Size factor;
    if (parseFactor(parser, factor))
      return failure();
    term = term * factor;
    if (factors > kMaxFactors ||
        size.terms.size() + term.terms.size() > kMaxTerms)
      return parser.emitError(loc)
             << "a size may have " << kMaxTerms << " terms of " << kMaxFactors
             << " factors at most";
    if (succeeded(parser.parseOptionalStar()))
      continue;
    size = size + term;
    factors = 0;
    if (succeeded(parser.parseOptionalPlus()))
      term = 1;
    else if (succeeded(parser.parseOptionalMinus()))
      term = -1;
    else
      return success();
  }
}

namespace heddle::graph {
raw_ostream &operator<<(raw_ostream &stream, const Size &size) {
  if (size.terms.empty())
    return stream << 0;
  for (const Size::Term &term : size.terms) {
    bool isFirst = &term == size.terms.data();
    int64_t value = term.coefficient;
    // The lowest integer is its own negation, and is written with its sign.
    if (value < 0) {
      stream << (isFirst ? "-" : " - ");
      value = wrappingMul(value, -1);
    } else if (!isFirst) {
      stream << " + ";
    }
    llvm::ListSeparator times(" * ");
    if (value != 1 || term.atoms.empty())
      stream << times << value;
    for (const Size::Atom &atom : term.atoms)
      if (!atom.operands.empty())
        stream << times
               << (atom.kind == Size::Atom::Clamp ? "clamp(" : "floordiv(")
               << atom.operands[0] << ", " << atom.operands[1] << ")";
      else
        stream << times << (atom.kind == Size::Atom::Symbol ? "s" : "d")
               << atom.index;
  }
  return stream;
}

llvm::hash_code hash_value(const Size &size) {
  llvm::hash_code hash(0);
  for (const Size::Term &term : size.terms) {
    hash = llvm::hash_combine(hash, term.coefficient);
    for (const Size::Atom &atom : term.atoms)
      hash = llvm::hash_combine(hash, atom.kind, atom.index,
                                llvm::hash_combine_range(atom.operands));
  }
  return hash;
}
} // namespace heddle::graph

std::string Size::str() const { return llvm::to_string(*this); }

Size heddle::graph::product(ArrayRef<Size> sizes) {
  return llvm::product_of(sizes, Size(1));
}

Sizes heddle::graph::getRowMajorStrides(ArrayRef<Size> shape) {
  Sizes strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim > 1; --dim)
    strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  return strides;
}

Sizes heddle::graph::getCoordinates(unsigned rank) {
  return llvm::map_to_vector<4>(llvm::seq(rank), Size::coordinate);
}

Size heddle::graph::getFlatIndex(ArrayRef<Size> shape) {
  Size index;
  for (auto [dim, stride] : llvm::enumerate(getRowMajorStrides(shape)))
    index = index + Size::coordinate(dim) * stride;
  return index;
}
