//===- Formula.h - A tensor as a function of loops --------------*- C++ -*-===//
//
// Fusion gives a tensor no memory until it must. Until then the tensor is a
// *formula*: scalar terms inside a nest of loops, in which every load is linear
// in the loops' counters. A dimension is a run of loops, so that even a reshape
// of a transpose is only strides. For x of 4x6,
//
//   tensor            loops, by dimension   strides of the load
//   x                 (4) (6)               (6) (1)
//   x.T               (6) (4)               (1) (6)
//   x.T.reshape(2,12) (2) (3 4)             (3) (1 6)
//
// Formulas combine once their loops are split alike. Where no split will do, as
// for (2 3) and (3 2), one of them is stored first.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_TRANSFORMS_FUSION_FORMULA_H
#define HEDDLE_TRANSFORMS_FUSION_FORMULA_H

#include "Graph/Graph.h"

namespace heddle::fusion {

using graph::Size;
using graph::Sizes;
using llvm::ArrayRef;
using llvm::SmallVector;

struct Buffer;

/// Evaluates sizes at the symbols' typical values. No result depends on this.
struct Typical {
  ArrayRef<int64_t> symbols;

  int64_t operator()(const Size &size) const { return size.evaluate(symbols); }
};

/// Sorts indices by a key, and equal ones by how they came.
template <typename Key>
SmallVector<unsigned> sortBy(ArrayRef<unsigned> indices, Key key) {
  auto order = llvm::to_vector(llvm::seq<unsigned>(indices.size()));
  llvm::sort(order, [&](unsigned lhs, unsigned rhs) {
    return std::pair(key(indices[lhs]), lhs) <
           std::pair(key(indices[rhs]), rhs);
  });
  for (unsigned &position : order)
    position = indices[position];
  return order;
}

/// What a loop does in a kernel. `Row`, `Column` and `Kept` are those of a
/// contraction's result, and `Part` shares the `Reduced` ones out among blocks.
enum class Role : uint8_t { Part, Kept, Row, Column, Reduced };

struct Loop {
  Size extent;
  /// Loops are sorted by this, and within a dimension outermost first.
  unsigned dim = 0;
  Role role = Role::Kept;
  /// In a called kernel, the dimension of its parameter.
  unsigned axis = 0;
};

/// What one loop adds to an address.
struct Step {
  /// Under a pad, counter `i` reads coordinate `i + shift` of `extent`.
  struct Bound {
    Size shift, extent;
    bool operator==(const Bound &) const = default;
  };

  Size stride;
  std::optional<Bound> bound = std::nullopt;

  bool operator==(const Step &) const = default;
  bool moves() const { return stride != 0; }
};

struct Access {
  Size offset;
  SmallVector<Step, 4> steps;

  bool operator==(const Access &) const = default;
  bool isBounded() const {
    return llvm::any_of(steps, [](const Step &step) { return step.bound; });
  }
};

/// Some of a buffer's elements, as a kernel's view has them.
struct Window {
  Size offset;
  Sizes shape, strides;

  bool operator==(const Window &) const = default;
};

struct Term {
  enum Kind : uint8_t {
    Undefined,
    /// The value of `buffer`, which is passed by value.
    Scalar,
    /// The address that `access` gives.
    Index,
    Load,
    Store,
    /// At the operands' coordinates in `window`. A scatter's value comes first.
    Gather,
    Scatter,
    Map,
    /// Whether the operand lies in [0, size).
    Within,
    /// The operand, which fails an assertion unless it is within.
    Checked,
    /// The second operand where the first holds, and elsewhere zero.
    Masked,
    /// The product of two operands, in a wider type.
    Product,
    /// Over the reduced loops.
    Reduce,
    Dot,
    /// What a called kernel stores.
    Given,
  };

  Kind kind;
  mlir::Type element;
  SmallVector<unsigned, 2> operands = {};
  /// The graph's op, for the kinds that compute.
  mlir::Operation *op = nullptr;
  Buffer *buffer = nullptr;
  std::optional<Access> access = std::nullopt;
  Window window = {};
  Size size = 0;
  /// It reads through a `graph.after`, and so draws no loops together.
  bool isLate = false;

  bool operator==(const Term &) const = default;
  bool reads() const { return kind == Load || kind == Gather; }
  bool writes() const { return kind == Store || kind == Scatter; }
  bool reduces() const { return kind == Reduce || kind == Dot; }
};

struct Formula {
  SmallVector<Loop, 4> loops;
  /// Each follows its operands. A tensor's formula ends with its value.
  std::vector<Term> terms;

  /// One term, with a loop for each dimension.
  static Formula of(ArrayRef<Size> shape, Term term);
  static Formula load(Buffer *buffer, mlir::Type element, const Window &window);

  /// A load or a store of elements that follow each other, in exactly one loop.
  static Formula span(Term::Kind kind, Buffer *buffer, const Size &offset,
                      const Size &count);

  unsigned getRoot() const { return terms.size() - 1; }
  bool is(Term::Kind kind) const {
    return terms.size() == 1 && terms[0].kind == kind;
  }
  bool has(Term::Kind kind) const;
  /// The indices of the loops of a dimension, or in a role.
  SmallVector<unsigned> getLoops(unsigned dim) const;
  SmallVector<unsigned> getLoops(Role role) const;
  bool isBounded(unsigned loop) const;
  /// Whether some term changes along a loop.
  bool varies(unsigned loop) const;
  /// Whether one loop would do, along which each access stays or steps by 1.
  bool isFlat() const;
  /// Whether `term` is a load that changes along every loop on which any does.
  bool isFull(const Term &term) const;
  /// About the bytes that its views add to a kernel's arguments.
  size_t countArgumentBytes() const;
  /// The load that moves along the most elements, if there is one.
  const Term *findLargestLoad(Typical typical) const;
  /// For each term: the reductions on the longest way to it; whether it changes
  /// along the reduced loops.
  SmallVector<unsigned> getStages() const;
  SmallVector<bool> findUnreduced() const;

  /// The index of `term`, which is appended unless it is there.
  unsigned add(Term term);
  /// Adds the terms of a formula with the same loops, and gives its root's
  /// index.
  unsigned add(const Formula &other);
  /// Keeps only what the terms that `isWanted` depend on.
  void prune(llvm::function_ref<bool(const Term &)> isWanted);

  /// Calls `visit` with the steps of each access.
  template <typename Visit>
  void forEachAccess(Visit visit) {
    for (Term &term : terms)
      if (term.access)
        visit(term, term.access->steps);
  }
  /// Adds a loop along which nothing changes.
  void insertLoop(unsigned at, Loop loop);
  /// Makes `loop` the outer of two, unless it is bounded or no multiple of
  /// `inner`.
  bool splitLoop(unsigned loop, const Size &inner);
  /// Keeps the loops that `order` lists.
  void reorder(ArrayRef<unsigned> order);
  template <typename Key>
  void sortLoops(Key key) {
    reorder(sortBy(llvm::to_vector(llvm::seq<unsigned>(loops.size())), key));
  }
  /// Merges neighbouring loops that every access walks as one.
  void coalesce();
  /// Gives each of `rank` dimensions exactly one loop, if none needs more.
  bool flatten(unsigned rank);
  /// The window that a flat formula's `term` walks.
  Window getWindow(const Term &term) const;

  /// These rearrange a tensor as the graph's ops do. One that fails spoils the
  /// formula; none fails on a load of a row-major buffer.
  bool view(ArrayRef<Size> from, ArrayRef<Size> indices, ArrayRef<Size> to);
  bool reshape(ArrayRef<Size> to);
  bool pad(ArrayRef<Size> from, ArrayRef<Size> low, ArrayRef<Size> to);
};

/// Splits the loops of two formulas of one shape until they are equal.
bool align(Formula &lhs, Formula &rhs);

} // namespace heddle::fusion

#endif // HEDDLE_TRANSFORMS_FUSION_FORMULA_H
