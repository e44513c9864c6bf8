//===- Indices.cpp - How a tile of indices varies -------------------------===//

#include "heddle/Analysis/Indices.h"

#include "Layout/LayoutDialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace heddle;

namespace {
/// A tile, read along one of its axes.
struct Line {
  Value tile;
  unsigned axis;
};

/// One question about a tile. It may meet a value along many paths, so it gives
/// up after a number of steps.
class Search {
public:
  bool isUniform(Line line) {
    if (!tile::isTile(line.tile))
      return true;
    line = findSource(line);
    if (tile::getShape(line.tile.getType())[line.axis] == 1)
      return true;
    Operation *op = line.tile.getDefiningOp();
    if (auto iota = dyn_cast_if_present<tile::IotaOp>(op))
      return iota.getDim() != line.axis;
    if (isa_and_present<arith::ConstantOp, tile::SplatOp>(op))
      return true;
    return op && op->hasTrait<OpTrait::Elementwise>() && takeStep() &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             return isUniform({operand, line.axis});
           });
  }

  /// If so, the line is its coordinate plus or minus each of `terms`.
  bool isConsecutive(Line line) {
    line = findSource(line);
    Operation *op = line.tile.getDefiningOp();
    if (auto iota = dyn_cast_if_present<tile::IotaOp>(op))
      return iota.getDim() == line.axis && !isUniform(line);
    if (!isa_and_present<arith::AddIOp, arith::SubIOp>(op) || !takeStep())
      return false;
    Line moving{op->getOperand(0), line.axis};
    Line fixed{op->getOperand(1), line.axis};
    if (isa<arith::AddIOp>(op) && isUniform(moving))
      std::swap(moving, fixed);
    terms.push_back(fixed.tile);
    return isUniform(fixed) && isConsecutive(moving);
  }

  SmallVector<Value> terms;

private:
  bool takeStep() { return stepsLeft-- > 0; }

  /// The same line in the tile that `line` only rearranges. One that is
  /// broadcast there has a single element.
  static Line findSource(Line line) {
    while (Operation *op = line.tile.getDefiningOp()) {
      if (auto transpose = dyn_cast<tile::TransposeOp>(op))
        line.axis = transpose.getPermutation()[line.axis];
      else if (auto axis = findReshapedAxis(op, line.axis))
        line.axis = *axis;
      else if (!isa<tile::BroadcastOp, layout::ConvertOp>(op))
        break;
      line.tile = op->getOperand(0);
    }
    return line;
  }

  /// The axis of a reshape's source that becomes `axis`, whole.
  static std::optional<unsigned> findReshapedAxis(Operation *op,
                                                  unsigned axis) {
    auto reshape = dyn_cast<tile::ReshapeOp>(op);
    if (!reshape)
      return std::nullopt;
    ArrayRef<int64_t> from = reshape.getSource().getType().getShape();
    ArrayRef<int64_t> to = reshape.getType().getShape();
    for (auto [dim, extent] : llvm::enumerate(from))
      if (extent == to[axis] &&
          ShapedType::getNumElements(from.take_front(dim)) ==
              ShapedType::getNumElements(to.take_front(axis)))
        return dim;
    return std::nullopt;
  }

  int stepsLeft = 64;
};
} // namespace

bool heddle::isUniform(Value tile, unsigned axis) {
  return Search().isUniform({tile, axis});
}

bool heddle::isConsecutive(Value index, unsigned axis) {
  return Search().isConsecutive({index, axis});
}

WindowFacts heddle::getRowFacts(Value view, ValueRange indices) {
  int unit = getFacts(view).getUnitDim();
  size_t rank = unit < 0 ? 0 : tile::getShape(indices[unit].getType()).size();
  for (unsigned axis : llvm::reverse(llvm::seq<unsigned>(rank))) {
    Search search;
    if (!search.isConsecutive({indices[unit], axis}) ||
        !llvm::all_of(llvm::seq<int>(static_cast<int>(indices.size())),
                      [&](int dim) {
                        return dim == unit || isUniform(indices[dim], axis);
                      }))
      continue;
    WindowFacts facts(view, indices, {unit});
    facts.innerDim = axis;
    facts.startsAligned = llvm::all_of(search.terms, [&](Value term) {
      return isMultipleOf(term, facts.vector);
    });
    return facts;
  }
  return {view, indices, {}};
}
