//===- CollGradients.cpp - The gradients of the coll dialect --------------===//
//
// Each rank's local tensor is a variable of its own, even where all ranks hold
// the same numbers. Every op here is then linear, and its gradient is its
// transpose.
//
//===----------------------------------------------------------------------===//

#include "CollGradients.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle::coll;

namespace heddle::graph {

/// The axes of `over` along which a placement makes copies.
static Axes getUnnamed(ArrayAttr over, PlacementAttr placement) {
  Axes axes = toAxes(over), named = placement.getAxes();
  llvm::erase_if(
      axes, [&](StringAttr axis) { return llvm::is_contained(named, axis); });
  return axes;
}

static Value transpose(TensorBuilder &b, SplitOp op, Value g) {
  Axes copied = getUnnamed(op.getOver(), op.getPlacement());
  return JoinOp::create(b, op.getSource().getType(), g, op.getPlacement(),
                        op.getOver(), toArray(b.getContext(), copied));
}

/// A join of equal copies is their mean.
static Value transpose(TensorBuilder &b, JoinOp op, Value g) {
  int64_t copies =
      getMesh(op).count(getUnnamed(op.getOver(), op.getPlacement())) /
      getMesh(op).count(toAxes(op.getSum()));
  g = SplitOp::create(b, op.getSource().getType(), g, op.getPlacement(),
                      op.getOver());
  if (copies == 1)
    return g;
  return b.map("share", b.widen(g),
               [&](ArrayRef<Expr> x) { return x[0] / copies; });
}

static SmallVector<int32_t> invert(ArrayRef<int32_t> targets) {
  SmallVector<int32_t> sources(targets.size(), -1);
  for (auto [source, target] : llvm::enumerate(targets))
    if (target >= 0)
      sources[target] = static_cast<int32_t>(source);
  return sources;
}

static LogicalResult pullBackCollective(TensorBuilder &b,
                                        Cotangents &cotangents, DoneOp done) {
  StartOpInterface start = done.getStart();
  SmallVector<Value> inputs, terms;
  for (auto [input, output] :
       llvm::zip(start->getOperands(), done.getResults()))
    if (cotangents.has(output)) {
      inputs.push_back(input);
      terms.push_back(cotangents.get(output));
    }
  auto type = PendingType::get(b.getContext(),
                               llvm::to_vector(ValueRange(inputs).getTypes()));
  auto create = [&]<typename Op>(Op, auto... more) -> Value {
    return Op::create(b, type, terms, start.getOver(), more...,
                      "the gradient of a collective");
  };
  Value pending =
      TypeSwitch<Operation *, Value>(start)
          .Case<AllReduceOp, AllToAllOp>([&](auto op) { return create(op); })
          .Case([&](AllGatherOp) { return create(ReduceScatterOp()); })
          .Case([&](ReduceScatterOp) { return create(AllGatherOp()); })
          .Case([&](PermuteOp op) {
            return create(op, ArrayRef<int32_t>(invert(op.getTargets())));
          })
          .Case([&](TransferOp op) {
            return create(op, op.getTo(), op.getFrom());
          })
          .Default(Value());
  if (!pending)
    return emitError(start.getLoc(), "a send has no gradient; use coll.move");
  for (auto [input, term] :
       llvm::zip(inputs, DoneOp::create(b, pending).getResults()))
    cotangents.add(input, term);
  return success();
}

LogicalResult pullBackColl(TensorBuilder &b, Cotangents &cotangents,
                           Operation *op) {
  if (auto done = dyn_cast<DoneOp>(op))
    return pullBackCollective(b, cotangents, done);
  Value source = op->getOperand(0), result = op->getResult(0);
  TypeSwitch<Operation *>(op)
      .Case<SplitOp, JoinOp>([&](auto border) {
        cotangents.add(source, transpose(b, border, cotangents.get(result)));
      })
      .Case<ShardOp, StageOp>([&](auto) {
        cotangents.add(source,
                       cotangents.follow(cotangents.get(result), source));
      })
      .Case([&](MoveOp move) {
        cotangents.add(source, MoveOp::create(b, source.getType(),
                                              cotangents.get(result),
                                              move.getTo(), move.getFrom()));
      })
      .Default([&](Operation *) { cotangents.forward(result, source); });
  return success();
}

} // namespace heddle::graph
