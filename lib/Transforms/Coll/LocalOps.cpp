//===- LocalOps.cpp - One rank's share of an op ---------------------------===//

#include "LocalOps.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle::graph;

namespace heddle::coll {
namespace {
struct LocalBuilder {
  TensorBuilder &b;
  Rank rank;
  const Factors &factors;
  const Placement &choice;
  SmallVector<Value> operands;
  Shard result;

  Sizes getLocalShape() const { return rank.getShape(result.placement); }

  /// A copy of `op` on the local operands.
  Operation *copy(Operation *op) {
    Type type =
        graph::TensorType::get(getLocalShape(), getElement(op->getResult(0)));
    Operation *local = clone(b, op, type, operands);
    local->removeAttr(kFactorsAttr);
    local->removeAttr(kPlacementAttr);
    result.value = local->getResult(0);
    return local;
  }

  /// It is linear in the parts' coordinates, though not in the dimensions'.
  void build(IndexOp op) {
    Sizes shape, whole;
    for (const Split &split : result.placement) {
      Size coordinate;
      for (const Part &part : split) {
        coordinate = coordinate * part.extent + rank.getOffset(part) +
                     Size::coordinate(shape.size());
        shape.push_back(rank.getExtent(part));
      }
      whole.push_back(coordinate);
    }
    result.value = b.index(shape, op.getValue()[0].withCoordinates(whole));
    if (shape.size() != whole.size())
      result.value = b.reshape(result.value, getLocalShape());
  }

  /// An offset into a dimension of blocks x factor x step, where the blocks are
  /// now shorter.
  Size moveStart(const Size &start, const Factors::Dim &wide) const {
    if (wide.size() == 1)
      return start;
    Size block = wide[1].extent * wide[2].extent;
    Size blocks = start.exactDiv(block).value_or(start.floorDiv(block));
    return start +
           blocks * wide[2].extent *
               (rank.getExtent(choice[wide[1].factor]) - wide[1].extent);
  }

  void build(ViewOp op) {
    Sizes indices(op.getIndices());
    for (auto [index, dim] : llvm::zip(indices, factors.getDims(0)))
      index =
          index - index.getIntercept() + moveStart(index.getIntercept(), dim);
    result.value = b.view(operands[0], getLocalShape(), indices);
  }

  void build(PadOp op) {
    Sizes low(op.getLow());
    for (auto [at, from, to] :
         llvm::zip(low, factors.getDims(0), factors.getDims(1)))
      at = to.size() > 1 ? moveStart(at, to) : 0 - moveStart(0 - at, from);
    result.value = b.pad(operands[0], getLocalShape(), low);
  }

  /// Transports only add, so other reductions gather the ranks' results.
  void build(ReduceOp op) {
    copy(op);
    if (op.getKind() == Combiner::Add)
      return;
    for (StringAttr axis : std::exchange(result.partial, {}))
      result.value = ReduceOp::create(
          b, result.value.getType(), op.getKind(),
          gatherRows(b, rank, result.value, axis,
                     "a reduction compares the ranks' results"),
          ArrayRef<int32_t>{0});
  }

  /// Makes the indices count from the rank's share of `indexed`. Those of other
  /// ranks then lie outside, where a gather reads zero and a scatter does
  /// nothing. So checking them takes a gather of its own, from the whole
  /// extent.
  template <typename Op>
  void buildIndexing(Op op, unsigned indexed) {
    bool isCut = llvm::any_of(factors.addressed, [&](int factor) {
      return !getAxes(choice[factor]).empty();
    });
    auto indices = MutableArrayRef(operands).take_back(op.getIndices().size());
    for (auto [dim, index, whole] : llvm::enumerate(indices, op.getIndices())) {
      Sizes shape(getShape(index));
      if (isBatch(factors, indexed, dim)) {
        index = b.index(shape,
                        whole.template getDefiningOp<IndexOp>().getValue()[0]);
        continue;
      }
      if (!isCut)
        continue;
      auto [extent, factor] = factors.getDims(indexed)[dim][0];
      const Split &split = choice[factor];
      Size offset = rank.getOffset(split[0]) *
                    rank.getExtent(Split(llvm::drop_begin(split)));
      Value starts =
          op.getChecked()
              ? GatherOp::create(b, index.getType(), b.index(extent, offset),
                                 ValueRange(index), /*checked=*/true)
              : b.index(shape, offset);
      index = b.map("local_index", {index, starts},
                    [](ArrayRef<Expr> x) { return x[0] - x[1]; });
    }
    cast<Op>(copy(op)).setChecked(op.getChecked() && !isCut);
  }

  void build(GatherOp op) { buildIndexing(op, 0); }
  void build(ScatterOp op) { buildIndexing(op, 1); }
};
} // namespace

Shard buildLocal(TensorBuilder &b, Rank rank, Operation *op,
                 const Factors &factors, const Placement &choice,
                 ArrayRef<Value> operands) {
  LocalBuilder builder{b,
                       rank,
                       factors,
                       choice,
                       SmallVector<Value>(operands),
                       {nullptr,
                        factors.compose(factors.getResult(), choice, rank.mesh),
                        factors.getReduced(choice), op}};
  TypeSwitch<Operation *>(op)
      .Case<IndexOp, ViewOp, PadOp, ReduceOp, GatherOp, ScatterOp>(
          [&](auto each) { builder.build(each); })
      .Case<ShardOp, LikeOp>([&](auto) { builder.result.value = operands[0]; })
      .Default([&](Operation *) { builder.copy(op); });
  return builder.result;
}

/// Whether a product with `value`, or a quotient by it, cannot overflow where
/// terms that cancel would not.
static bool isSafeFactor(Value value, bool divides) {
  llvm::APFloat number(0.0);
  if (!matchPattern(value, m_ConstantFloat(&number)))
    return matchPattern(value, m_Constant());
  double size = std::abs(number.convertToDouble());
  return number.isFiniteNonZero() && (divides ? size >= 1 : size <= 1);
}

static bool isLinear(MapOp map, bool mayRound) {
  DenseSet<Value> linear(llvm::from_range, map.getBody()->getArguments());
  for (Operation &op : map.getBody()->without_terminator()) {
    auto has = [&](unsigned at) { return linear.contains(op.getOperand(at)); };
    auto scales = [&](unsigned scaled, unsigned by) {
      return has(scaled) &&
             isSafeFactor(op.getOperand(by), isa<arith::DivFOp>(op));
    };
    if (TypeSwitch<Operation *, bool>(&op)
            .Case<arith::NegFOp, arith::ExtFOp>([&](auto) { return has(0); })
            .Case([&](arith::TruncFOp cast) {
              return has(0) && mayRound && cast.getIn().getType().isF32();
            })
            .Case<arith::AddFOp, arith::SubFOp, arith::AddIOp, arith::SubIOp>(
                [&](auto) { return has(0) && has(1); })
            .Case<arith::MulFOp, arith::MulIOp>(
                [&](auto) { return scales(0, 1) || scales(1, 0); })
            .Case([&](arith::DivFOp) { return scales(0, 1); })
            .Case([&](math::FmaOp) {
              return (scales(0, 1) || scales(1, 0)) && has(2);
            })
            .Default(false))
      linear.insert(op.getResult(0));
  }
  return linear.contains(map.getBody()->getTerminator()->getOperand(0));
}

bool isLinear(Operation *op, bool mayRound) {
  return TypeSwitch<Operation *, bool>(op)
      .Case([&](MapOp map) { return isLinear(map, mayRound); })
      .Case([](ReduceOp reduce) { return reduce.getKind() == Combiner::Add; })
      .Case<ViewOp, ReshapeOp, AfterOp, LikeOp>([](auto) { return true; })
      .Default(false);
}

} // namespace heddle::coll
