//===- SimplifyCollectives.cpp - Move less, or nothing --------------------===//

#include "Resharder.h"
#include "Starts.h"
#include "Traffic.h"

#include "heddle/Transforms/Coll/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace heddle {
#define GEN_PASS_DEF_SIMPLIFYCOLLECTIVESPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

using graph::getElement;
using graph::getShape;
using graph::TensorBuilder;

/// The collective that gives `tensor`, if only one op reads that.
template <typename Op>
static Op findSole(Value tensor) {
  auto done = tensor.getDefiningOp<DoneOp>();
  return done && tensor.hasOneUse() && !isPinned(done)
             ? done.getPending().getDefiningOp<Op>()
             : Op();
}

static bool isZeros(Value tensor) {
  auto map = tensor.getDefiningOp<graph::MapOp>();
  Value element = map ? map.getBody()->getTerminator()->getOperand(0) : Value();
  return map && (matchPattern(element, m_Zero()) ||
                 matchPattern(element, m_PosZeroFloat()));
}

/// Gives each tensor a start of its own. Buckets are formed again later.
static void separate(func::FuncOp function) {
  for (auto start : llvm::to_vector(function.getOps<StartOpInterface>())) {
    if (isPinned(start) || start->getNumOperands() == 1)
      continue;
    OpBuilder builder(start);
    Operation *done = start.getDone();
    for (auto [input, output] :
         llvm::zip(start->getOperands(), done->getResults()))
      output.replaceAllUsesWith(
          waitFor(builder, startLike(builder, start, input, output.getType())));
    done->erase();
    start->erase();
  }
}

/// A collective that moves nothing, or nothing but zeros.
static Value dropNeedless(TensorBuilder &b, StartOpInterface start) {
  Value input = start->getOperand(0), output = start.getDone()->getResult(0);
  if (isa<TransferOp>(*start))
    return {};
  if (graph::getType(input).getNumElements() == 0 || isZeros(input))
    return b.zeros(getShape(output), getElement(output));
  if (getMesh(start).count(start.getAxes()) > 1)
    return {};
  if (auto permute = dyn_cast<PermuteOp>(*start);
      permute && permute.getTargets()[0] < 0)
    return b.zeros(getShape(output), getElement(output));
  return input.getType() == output.getType()
             ? input
             : b.reshape(input, getShape(output));
}

/// Two collectives in a row that make one all-reduce.
static Value mergeSuccessive(TensorBuilder &b, StartOpInterface start) {
  Value input = start->getOperand(0);
  auto allReduce = [&](StartOpInterface first, AxesRef axes) {
    Value terms = first->getOperand(0);
    return communicate<AllReduceOp>(b, terms, terms.getType(), axes,
                                    first.getCause());
  };
  if (auto first = findSole<ReduceScatterOp>(input);
      first && isa<AllGatherOp>(*start) && first.getOver() == start.getOver())
    return allReduce(first, first.getAxes());
  auto first = findSole<AllReduceOp>(input);
  if (!first || !isa<AllReduceOp>(*start))
    return {};
  Axes axes = first.getAxes();
  for (StringAttr axis : start.getAxes()) {
    if (llvm::is_contained(axes, axis))
      return {};
    axes.push_back(axis);
  }
  return allReduce(first, axes);
}

/// Adds before the all-reduces. Reduce-scatters stay apart, since the first
/// operand would then have to stay whole until the second is known.
static Value addFirst(TensorBuilder &b, graph::MapOp map) {
  Block &body = *map.getBody();
  if (body.getNumArguments() != 2 || body.getOperations().size() != 2)
    return {};
  Operation &add = body.front();
  auto lhs = findSole<AllReduceOp>(map.getInputs()[0]),
       rhs = findSole<AllReduceOp>(map.getInputs()[1]);
  if (!isa<arith::AddFOp, arith::AddIOp>(add) || !add.hasOneUse() ||
      add.getOperand(0) == add.getOperand(1) || !lhs || !rhs ||
      lhs.getOver() != rhs.getOver())
    return {};
  Type type = map.getType();
  Value sum = clone(b, map, type, {lhs->getOperand(0), rhs->getOperand(0)});
  return waitFor(b, startLike(b, lhs, sum, type));
}

/// An all-reduce of which each rank reads only its shard is a reduce-scatter.
static Value scatterSum(TensorBuilder &b, graph::ViewOp view) {
  auto start = findSole<AllReduceOp>(view.getSource());
  std::optional<unsigned> first =
      getFirstCoordinate(view->getParentOfType<func::FuncOp>());
  if (!start || !first)
    return {};
  Rank rank{getMesh(view), *first};
  ArrayRef<Size> whole = getShape(view.getSource());
  Placement placement = getWhole(whole);
  Sizes indices(view.getIndices());
  for (StringAttr axis : start.getAxes())
    for (auto [split, index] : llvm::zip(placement, indices)) {
      Part cut{split[0].extent, {axis}};
      Size rest = index - rank.getOffset(cut);
      unsigned count = rest.count(Size::Atom::Coordinate);
      if (rank.mesh.count(axis) > 1 && split[0].axes.empty() && count &&
          rest == Size::coordinate(count - 1) &&
          getShape(view)[count - 1] == rank.getExtent(cut)) {
        split = {cut};
        index = rest;
        break;
      }
    }
  if (getAxes(placement).empty())
    return {};
  Operation *before = view->getPrevNode();
  Shard shard = reshard(
      b, rank, {start->getOperand(0), getWhole(whole), start.getAxes(), start},
      placement, {}, view);
  for (Operation *op = before->getNextNode(); op != view;
       op = op->getNextNode())
    if (isa<StartOpInterface>(op))
      op->setAttr("cause", b.getStringAttr(start.getCause()));
  return ArrayRef(indices) == ArrayRef(graph::getCoordinates(indices.size())) &&
                 shard.value.getType() == view.getType()
             ? shard.value
             : b.view(shard.value, getShape(view), indices);
}

/// Transfers stay, since each may be meant to free its memory before the next.
static void mergeRepeated(func::FuncOp function) {
  DenseMap<std::pair<Route, Value>, Value> known;
  for (auto done : function.getOps<DoneOp>()) {
    StartOpInterface start = done.getStart();
    if (isPinned(start) || isa<TransferOp>(*start))
      continue;
    auto [first, isNew] = known.try_emplace(
        {getRoute(start), start->getOperand(0)}, done.getResult(0));
    if (!isNew)
      done.getResult(0).replaceAllUsesWith(first->second);
  }
}

/// Visits the ops in order, and what replaces an op next.
static void rewrite(func::FuncOp function) {
  Block &body = function.front();
  for (Operation *op = &body.front(); op;) {
    TensorBuilder b(op);
    Operation *before = op->getPrevNode();
    Value simpler;
    if (auto done = dyn_cast<DoneOp>(op); done && !isPinned(done)) {
      b.setLoc(done.getStart().getLoc());
      simpler = dropNeedless(b, done.getStart());
      if (!simpler)
        simpler = mergeSuccessive(b, done.getStart());
    } else if (auto map = dyn_cast<graph::MapOp>(op)) {
      simpler = addFirst(b, map);
    } else if (auto view = dyn_cast<graph::ViewOp>(op)) {
      simpler = scatterSum(b, view);
    }
    if (!simpler) {
      op = op->getNextNode();
      continue;
    }
    op->getResult(0).replaceAllUsesWith(simpler);
    op->erase();
    op = before->getNextNode();
  }
}

namespace {
struct SimplifyCollectives
    : heddle::impl::SimplifyCollectivesPassBase<SimplifyCollectives> {
  void runOnOperation() override {
    for (func::FuncOp function : findCommunicating(getOperation()))
      for (auto step : {separate, mergeRepeated, rewrite}) {
        step(function);
        eraseUnused(function);
      }
  }
};
} // namespace

} // namespace heddle::coll
