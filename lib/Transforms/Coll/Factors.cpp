//===- Factors.cpp - How an op's work may be split ------------------------===//

#include "Factors.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace heddle::graph;

namespace heddle::coll {

/// `extent / divisor`, if that is a positive constant.
static std::optional<int64_t> getRatio(const Size &extent,
                                       const Size &divisor) {
  std::optional<Size> ratio = extent.exactDiv(divisor);
  return ratio && ratio->getConstant() > 0 ? ratio->getConstant()
                                           : std::nullopt;
}

/// The greatest common divisor that shows.
static Size getCommon(const Size &lhs, const Size &rhs) {
  if (lhs.getConstant() && rhs.getConstant())
    return std::gcd(*lhs.getConstant(), *rhs.getConstant());
  return lhs.exactDiv(rhs) ? rhs : rhs.exactDiv(lhs) ? lhs : 1;
}

struct Factors::Finder : Factors {
  /// Starts with `values` whole, and the op's result after them.
  Finder(Operation *op, ValueRange values) {
    for (Value tensor : llvm::concat<Value>(values, op->getResults()))
      tensors.push_back(llvm::map_to_vector(
          getShape(tensor), [](const Size &extent) { return Dim{{extent}}; }));
  }

  Piece add(const Size &extent) {
    extents.push_back(extent);
    return {extent, static_cast<int>(extents.size() - 1)};
  }

  void alignAll() {
    for (Dim &dim : tensors.back())
      dim = {add(dim[0].extent)};
    llvm::fill(tensors, SmallVector<Dim>(tensors.back()));
  }

  void follow(RuleOpInterface op) {
    Rule rule = op.getRule();
    extents = rule.getExtents(op);
    rule.operands.push_back(rule.result);
    for (auto [dims, factors] : llvm::zip(tensors, rule.operands))
      for (auto [dim, factor] : llvm::zip(dims, factors))
        dim[0].factor = factor;
  }

  /// Relates the dimension `narrow` to the elements of `wide` from `start` on,
  /// `step` apart, if `wide` is blocks x narrow x step and they lie in one
  /// block.
  void nest(Dim &narrow, Dim &wide, const Size &start, int64_t step) {
    Size block = narrow[0].extent * step;
    std::optional<int64_t> blocks = getRatio(wide[0].extent, block);
    Size rest = start - start.floorDiv(block) * block;
    if (start == 0 || start.exactDiv(block))
      rest = 0;
    if (!blocks || !rest.getConstant() || *rest.getConstant() >= step)
      return;
    narrow = {add(narrow[0].extent)};
    wide = {{*blocks}, narrow[0], {step}};
  }

  void find(ViewOp op) {
    ArrayRef<Size> indices = op.getIndices();
    for (auto [at, dim] : llvm::enumerate(tensors[1])) {
      auto uses = [at = at](const Size &index) {
        return index.getSlope(at) != 0;
      };
      const Size *index = llvm::find_if(indices, uses);
      if (index == indices.end()) {
        dim = {add(dim[0].extent)};
        continue;
      }
      std::optional<int64_t> step = index->getSlope(at).getConstant();
      if (llvm::count_if(indices, uses) == 1 && step > 0 &&
          *index == index->getIntercept() + Size::coordinate(at) * *step)
        nest(dim, tensors[0][index - indices.begin()], index->getIntercept(),
             *step);
    }
  }

  void find(PadOp op) {
    for (auto [from, to, low] : llvm::zip(tensors[0], tensors[1], op.getLow()))
      if (getRatio(to[0].extent, from[0].extent))
        nest(from, to, low, 1);
      else
        nest(to, from, 0 - low, 1);
  }

  /// Walks both shapes from the outside, and takes common divisors off them
  /// wherever the elements before are the same in both.
  void find(ReshapeOp op) {
    if (llvm::is_contained(getShape(op), 0))
      return;
    struct Side {
      MutableArrayRef<Dim> dims;
      Size before = 1;

      Size &left() { return dims.front().back().extent; }
      bool skipSpent() {
        while (!dims.empty() && left() == 1)
          dims = dims.drop_front();
        return !dims.empty();
      }
      void take(const Piece &piece) {
        Size rest = *left().exactDiv(piece.extent);
        dims.front().back() = piece;
        dims.front().push_back({rest});
        before = before * piece.extent;
      }
    } from{tensors[0]}, to{tensors[1]};
    while (from.skipSpent() && to.skipSpent()) {
      Size common =
          from.before == to.before ? getCommon(from.left(), to.left()) : 1;
      if (common != 1) {
        Piece piece = add(common);
        from.take(piece);
        to.take(piece);
      } else {
        Side &behind =
            from.before.getConstant() < to.before.getConstant() ? from : to;
        behind.take({behind.left()});
      }
    }
  }

  /// `indexed` is addressed by the operands from `first` on, which have the
  /// shape of `moved`. If `adds` is false, no sum may be left to combine.
  void findIndexing(Operation *op, unsigned indexed, unsigned moved,
                    unsigned first, bool adds) {
    bool isGather = isa<GatherOp>(op);
    SmallVector<Dim> &dims = tensors[moved];
    ValueRange indices = op->getOperands().drop_front(first);
    for (auto [dim, tensor] : llvm::zip(tensors[indexed], indices)) {
      auto index = tensor.getDefiningOp<IndexOp>();
      unsigned count =
          index ? index.getValue()[0].count(Size::Atom::Coordinate) : 0;
      if (count && index.getValue()[0] == Size::coordinate(count - 1) &&
          dims[count - 1][0].factor == kWhole &&
          dims[count - 1][0].extent == dim[0].extent) {
        dim = dims[count - 1] = {add(dim[0].extent)};
      } else if (adds || !isGather) {
        dim = {add(dim[0].extent)};
        addressed.push_back(dim[0].factor);
      }
    }
    for (Dim &dim : dims)
      if (dim[0].factor == kWhole && (adds || isGather))
        dim = {add(dim[0].extent)};
    llvm::fill(MutableArrayRef(tensors).slice(first, indices.size()), dims);
  }

  void find(GatherOp op) {
    findIndexing(op, 0, getResult(), 1,
                 !op.getType().getElementType().isInteger(1));
  }

  void find(ScatterOp op) {
    findIndexing(op, 1, 0, 2, op.getKind() == Combiner::Add);
    tensors.back() = tensors[1];
  }
};

std::optional<Factors> Factors::of(Operation *op) {
  bool isMark =
      isa<AfterOp, ShardOp, LikeOp, StageOp, MicroBatchOp, MoveOp, KeepOp>(op);
  if (!isMark && !isa<RuleOpInterface>(op))
    return std::nullopt;
  Finder finder(op, op->getOperands().take_front(isMark ? 1 : -1));
  TypeSwitch<Operation *>(op)
      .Case<ViewOp, PadOp, ReshapeOp, GatherOp, ScatterOp>(
          [&](auto each) { finder.find(each); })
      .Case([&](RuleOpInterface each) { finder.follow(each); })
      .Default([&](Operation *) { finder.alignAll(); });
  return static_cast<Factors &&>(finder);
}

Placement cutLoosely(Split split, ArrayRef<Size> extents, MeshAttr mesh) {
  while (true) {
    if (std::optional<Placement> groups = cut(split, extents, mesh))
      return std::move(*groups);
    StringAttr last = getAxes(split).back();
    split = drop(split, [&](StringAttr axis) { return axis == last; }, mesh);
  }
}

Placement Factors::project(unsigned tensor, const Placement &placement,
                           MeshAttr mesh) const {
  Placement factors = getWhole(extents);
  for (auto [dim, split] : llvm::zip_equal(tensors[tensor], placement)) {
    if (getAxes(split).empty())
      continue;
    Placement groups = cutLoosely(
        split, llvm::map_to_vector(dim, std::mem_fn(&Piece::extent)), mesh);
    for (auto [piece, group] : llvm::zip(dim, groups))
      if (piece.factor != kWhole)
        factors[piece.factor] = normalize(group, mesh);
  }
  return factors;
}

Placement Factors::compose(unsigned tensor, const Placement &factors,
                           MeshAttr mesh) const {
  return llvm::map_to_vector<4>(tensors[tensor], [&](const Dim &dim) {
    Split split;
    for (const Piece &piece : dim)
      llvm::append_range(split, piece.factor == kWhole ? Split{{piece.extent}}
                                                       : factors[piece.factor]);
    return normalize(split, mesh);
  });
}

Axes Factors::getReduced(const Placement &factors) const {
  Placement lacking = factors;
  for (const Dim &dim : tensors.back())
    for (const Piece &piece : dim)
      if (piece.factor != kWhole)
        lacking[piece.factor].clear();
  return getAxes(lacking);
}

bool isBatch(const Factors &factors, unsigned tensor, unsigned dim) {
  int factor = factors.getDims(tensor)[dim][0].factor;
  return factor != Factors::kWhole &&
         !llvm::is_contained(factors.addressed, factor);
}

} // namespace heddle::coll
