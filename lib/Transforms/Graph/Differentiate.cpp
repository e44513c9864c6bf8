//===- Differentiate.cpp - Replace gradients by what computes them --------===//

#include "CollGradients.h"
#include "MapGradients.h"
#include "Pullbacks.h"

#include "heddle/Transforms/Graph/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace heddle {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "heddle/Transforms/Graph/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::graph {

/// The operands that a gradient flows to.
static ValueRange getData(Operation *op) {
  return TypeSwitch<Operation *, ValueRange>(op)
      .Case<GatherOp, AfterOp, coll::LikeOp>(
          [&](auto) { return op->getOperands().take_front(1); })
      .Case([&](ScatterOp) { return op->getOperands().take_front(2); })
      .Case([](CustomOp custom) { return custom.getInputs(); })
      .Case([](coll::DoneOp done) { return done.getStart()->getOperands(); })
      .Default([](Operation *op) { return op->getOperands(); });
}

/// The ops since the first variable that lead to an output, in order.
static SmallVector<Operation *> findForwardOps(GradientOp gradient) {
  DenseSet<Operation *> awaited;
  for (Value variable : gradient.getVariables())
    awaited.insert(variable.getDefiningOp());
  SetVector<Value> needed(llvm::from_range, gradient.getOutputs());
  SmallVector<Operation *> ops;
  for (Operation *inner = gradient; !isa<func::FuncOp>(inner);
       inner = inner->getParentOp())
    for (Operation *op = inner->getPrevNode(); op && !awaited.empty();
         op = op->getPrevNode()) {
      awaited.erase(op);
      if (llvm::none_of(op->getResults(),
                        [&](Value result) { return needed.contains(result); }))
        continue;
      ops.push_back(op);
      needed.insert_range(getData(op));
      if (isa<RecomputeOp>(op))
        getUsedValuesDefinedAbove(op->getRegions(), needed);
    }
  std::ranges::reverse(ops);
  return ops;
}

namespace {
/// The backward pass of one gradient. It builds just before that op.
class Sweep {
public:
  explicit Sweep(GradientOp gradient)
      : gradient(gradient), b(gradient),
        cotangents(b, gradient.getOrdered(),
                   coll::getMesh(gradient) != nullptr) {}

  LogicalResult run();

private:
  /// Finds which results of `op` are active.
  void mark(Operation *op);
  /// Copies the ops of `block`, and gives what the copy yields.
  SmallVector<Value> copy(Block &block, IRMapping &copies);
  void pullBack(CustomOp custom);
  void pullBack(RecomputeOp recompute);
  LogicalResult pullBack(Operation *op);

  GradientOp gradient;
  TensorBuilder b;
  Cotangents cotangents;
  /// The ops that are yet to be visited, from the last.
  SmallVector<Operation *> tape;
};
} // namespace

void Sweep::mark(Operation *op) {
  DenseSet<Value> &active = cotangents.active;
  if (auto recompute = dyn_cast<RecomputeOp>(op)) {
    for (Operation &inner : recompute.getBody()->without_terminator())
      mark(&inner);
    for (auto [result, yielded] :
         llvm::zip(op->getResults(),
                   recompute.getBody()->getTerminator()->getOperands()))
      if (active.contains(yielded))
        active.insert(result);
    return;
  }
  if (isa<coll::StartOpInterface>(op))
    return;
  auto map = dyn_cast<MapOp>(op);
  if (map ? !isActiveMap(map, active)
          : llvm::none_of(getData(op),
                          [&](Value data) { return active.contains(data); }))
    return;
  for (Value result : op->getResults())
    if (isa<FloatType>(getElement(result)) || !isa<CallOp, CustomOp>(op))
      active.insert(result);
}

SmallVector<Value> Sweep::copy(Block &block, IRMapping &copies) {
  for (Operation &op : block.without_terminator())
    b.clone(op, copies);
  return llvm::map_to_vector(
      block.getTerminator()->getOperands(),
      [&](Value value) { return copies.lookupOrDefault(value); });
}

void Sweep::pullBack(CustomOp custom) {
  IRMapping copies;
  for (auto [result, argument] :
       llvm::zip(custom.getResults(), custom.getBody()->getArguments()))
    copies.map(argument, cotangents.get(result));
  for (auto [input, term] :
       llvm::zip(custom.getInputs(), copy(*custom.getBody(), copies)))
    cotangents.add(input, term);
}

/// Puts a copy of the region on the tape, which waits for the cotangents.
void Sweep::pullBack(RecomputeOp recompute) {
  SmallVector<Value> seeds;
  SmallVector<unsigned> seeded;
  for (OpResult result : recompute.getResults())
    if (cotangents.has(result)) {
      seeds.push_back(cotangents.get(result));
      seeded.push_back(result.getResultNumber());
    }
  Operation *before = gradient->getPrevNode();
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(recompute.getRegion(), captured);
  IRMapping copies;
  for (Value value : captured)
    copies.map(value, AfterOp::create(b, value.getType(), value, seeds));
  SmallVector<Value> yielded = copy(*recompute.getBody(), copies);
  Block::iterator first =
      before ? std::next(before->getIterator()) : gradient->getBlock()->begin();
  for (Operation &op : llvm::make_range(first, gradient->getIterator())) {
    op.walk([](CallOp call) { call.setSpeaks(false); });
    mark(&op);
    tape.push_back(&op);
  }
  for (auto [index, seed] : llvm::zip(seeded, seeds))
    cotangents.add(yielded[index], seed);
}

LogicalResult Sweep::pullBack(Operation *op) {
  // An op that defines a variable has a cotangent, but may have no use for it.
  if (llvm::none_of(op->getResults(),
                    [&](Value result) { return cotangents.has(result); }) ||
      (!isa<RecomputeOp>(op) && llvm::none_of(getData(op), [&](Value data) {
        return cotangents.active.contains(data);
      })))
    return success();
  b.setLoc(op->getLoc());
  if (auto rule = dyn_cast<RuleOpInterface>(op))
    return cotangents.pullBack(rule);
  if (isa<coll::CollDialect>(op->getDialect()))
    return pullBackColl(b, cotangents, op);
  if (auto call = dyn_cast<CallOp>(op)) {
    auto kernel = SymbolTable::lookupNearestSymbolFrom<ModuleOp>(
        op, call.getKernelAttr());
    return emitError(op->getLoc())
           << "cannot differentiate the kernel "
           << getFunction(kernel).getName()
           << "\ngive the function that launches it a gradient with "
              "hd.custom_vjp";
  }
  TypeSwitch<Operation *>(op)
      .Case<CustomOp, RecomputeOp>([&](auto op) { pullBack(op); })
      .Case<VariableOp, AfterOp>(
          [&](auto op) { cotangents.forward(op.getResult(), op.getSource()); });
  return success();
}

LogicalResult Sweep::run() {
  cotangents.active.insert_range(gradient.getVariables());
  tape = findForwardOps(gradient);
  for (Operation *op : tape)
    mark(op);
  for (auto [output, seed] :
       llvm::zip(gradient.getOutputs(), gradient.getCotangents()))
    cotangents.add(output, seed);
  while (!tape.empty())
    if (failed(pullBack(tape.pop_back_val())))
      return failure();
  b.setLoc(gradient.getLoc());
  gradient->replaceAllUsesWith(
      llvm::map_to_vector(gradient.getVariables(), [&](Value x) {
        return cotangents.follow(cotangents.get(x), x);
      }));
  gradient.erase();
  return success();
}

/// Goes in order, so that a gradient finds no other before it. What replaces
/// one is visited next, since a custom rule may hold gradients of its own.
static LogicalResult expandGradients(Block &block) {
  for (Operation *op = &block.front(); op;) {
    if (auto gradient = dyn_cast<GradientOp>(op)) {
      Operation *before = op->getPrevNode();
      if (failed(Sweep(gradient).run()))
        return failure();
      op = before ? before->getNextNode() : &block.front();
      continue;
    }
    if (auto recompute = dyn_cast<RecomputeOp>(op);
        recompute && failed(expandGradients(*recompute.getBody())))
      return failure();
    op = op->getNextNode();
  }
  return success();
}

/// Removes the ops that only gradients read.
static void eraseMarkers(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  function.walk([&](Operation *op) {
    if (auto variable = dyn_cast<VariableOp>(op))
      rewriter.replaceOp(op, variable.getSource());
    else if (auto custom = dyn_cast<CustomOp>(op))
      rewriter.replaceOp(op, custom.getOutputs());
    else if (auto recompute = dyn_cast<RecomputeOp>(op)) {
      Operation *yield = recompute.getBody()->getTerminator();
      rewriter.inlineBlockBefore(recompute.getBody(), op);
      rewriter.replaceOp(op, yield->getOperands());
      yield->erase();
    }
  });
}

namespace {
struct Differentiate : heddle::impl::DifferentiatePassBase<Differentiate> {
  void runOnOperation() override {
    func::FuncOp function = getFunction(getOperation());
    if (!function || function.isExternal())
      return;
    if (failed(expandGradients(function.front())))
      return signalPassFailure();
    eraseMarkers(function);
  }
};
} // namespace

} // namespace heddle::graph
