//===- PropagatePlacements.cpp - Give each op a placement -----------------===//
//
// A forward sweep places each op by a vote of its operands. A backward sweep
// finds each tensor's *wish*: the cuts that all its users would like. A wish
// settles ties and uses spare axes, but never undoes an operand's cut, so a
// tensor that one user needs whole is not split for another's sake.
// docs/internals/placement.md has an example.
//
//===----------------------------------------------------------------------===//

#include "Votes.h"

#include "heddle/Transforms/Coll/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_PROPAGATEPLACEMENTSPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle::graph;

namespace heddle::coll {
namespace {

/// The sweeps, in order.
enum class Sweep : uint8_t {
  /// Forward, but not through contractions, whose ties need wishes.
  Seed,
  /// Backward, with only each tensor's first user, since those of a backward
  /// pass know nothing yet.
  Guess,
  /// Forward, where those guesses only settle ties.
  Draft,
  /// Backward with all users, and forward with their wishes.
  Wish,
  Place
};

class Propagator {
public:
  explicit Propagator(func::FuncOp function)
      : function(function), mesh(getMesh(function)),
        typical(getTypicalValues(function)) {}

  LogicalResult run();

private:
  struct Step {
    Operation *op;
    std::optional<Factors> factors;
    Placement choice = {};
  };

  LogicalResult findLocals();
  void sweepForward();
  void sweepBackward();
  void annotate();
  bool isBackward() const {
    return sweep == Sweep::Guess || sweep == Sweep::Wish;
  }

  Placement get(Value tensor) const {
    auto found = placements.find(tensor);
    return found == placements.end() ? getWhole(getShape(tensor))
                                     : found->second;
  }
  Placement getWish(Value tensor) const;
  void wish(Value tensor, const Placement &placement);
  double weigh(Value tensor) const;

  /// The wish for an op's result that counts in this sweep.
  Placement getWish(const Step &step) const;
  Placement choose(const Step &step) const;
  Placement settle(const Step &step) const;
  void infer(SplitOp split);
  Axes resolve(AxesRef axes) const;
  PlacementAttr resolve(PlacementAttr placement) const;

  func::FuncOp function;
  MeshAttr mesh;
  ArrayRef<int64_t> typical;
  std::vector<Step> steps;
  Sweep sweep = Sweep::Seed;
  /// What lies between a split and a join. It is never cut again.
  DenseSet<Value> locals;
  DenseMap<Value, Placement> placements, wishes;
  /// What each inferred axis stands for, once that is decided.
  DenseMap<StringAttr, Axes> inferred;
};
} // namespace

LogicalResult Propagator::findLocals() {
  for (Operation &op : function.front()) {
    auto isLocal = [&](Value value) { return locals.contains(value); };
    bool readsLocal = llvm::any_of(
        op.getOperands().take_front(isa<AfterOp>(op) ? 1 : -1), isLocal);
    if (readsLocal && isa<SplitOp, ShardOp, func::ReturnOp>(op))
      return emitError(op.getLoc())
             << "a rank's local part is used as a whole tensor\nreturn it from "
                "hd.shard_map, and pass that every tensor that has a gradient";
    if ((readsLocal && !isa<JoinOp>(op)) ||
        isa<SplitOp, CoordinateOp, AllGatherOp, ReduceScatterOp, AllToAllOp,
            AllReduceOp, PermuteOp, ReceiveOp>(op))
      locals.insert_range(op.getResults());
    steps.push_back({&op, readsLocal ? std::nullopt : Factors::of(&op)});
  }
  return success();
}

/// The tensor that this one is only the gradient of; or null.
static Value getModel(Value tensor) {
  auto like =
      tensor.hasOneUse() ? dyn_cast<LikeOp>(*tensor.user_begin()) : LikeOp();
  return like && like.getSource() == tensor ? like.getModel() : Value();
}

Placement Propagator::getWish(Value tensor) const {
  Placement wanted = wishes.lookup_or(tensor, getWhole(getShape(tensor)));
  Value model = getModel(tensor);
  if (!model)
    return wanted;
  Placement followed = get(model);
  refine(followed, wanted, mesh);
  return followed;
}

void Propagator::wish(Value tensor, const Placement &placement) {
  if (auto [found, isNew] = wishes.try_emplace(tensor, placement); !isNew)
    found->second = sweep == Sweep::Guess
                        ? placement
                        : intersect(found->second, placement, mesh);
}

Placement Propagator::getWish(const Step &step) const {
  Placement wanted = getWish(step.op->getResult(0));
  if (sweep != Sweep::Draft)
    return wanted;
  Axes present;
  for (Value operand : step.op->getOperands())
    llvm::append_range(present, getAxes(get(operand)));
  for (Split &split : wanted)
    split = drop(
        split,
        [&](StringAttr axis) { return !llvm::is_contained(present, axis); },
        mesh);
  return wanted;
}

/// The elements that would have to move for it.
double Propagator::weigh(Value tensor) const {
  double elements = 1;
  for (const Size &extent : getShape(tensor))
    elements *= std::max<double>(1, double(extent.evaluate(typical)));
  auto view = tensor.getDefiningOp<ViewOp>();
  return view && !view.getSource().getDefiningOp<ViewOp>()
             ? std::min(elements, weigh(view.getSource()))
             : elements;
}

/// In a contraction each tensor has one vote, whatever its size. Tensor and
/// data parallelism then move the same tensors at every batch size.
Placement Propagator::choose(const Step &step) const {
  Operation *op = step.op;
  const Factors &factors = *step.factors;
  bool contracts = isa<ContractOp>(op);
  SmallVector<Vote, 4> votes;
  auto vote = [&](unsigned tensor, const Placement &placement, double weight) {
    // Of equal votes, the first wins.
    if (!getAxes(placement).empty())
      votes.push_back({factors.project(tensor, placement, mesh),
                       weight * (1 - 1e-6 * double(votes.size()))});
  };
  if (auto shard = dyn_cast<ShardOp>(op))
    vote(0, shard.getPlacement().on(getShape(shard), mesh), 1e300);
  else if (auto like = dyn_cast<LikeOp>(op))
    vote(0, get(like.getModel()), 1e300);
  for (unsigned index : llvm::seq(factors.getResult())) {
    Value operand = op->getOperand(index);
    vote(index, get(operand), contracts ? 1 : weigh(operand));
  }
  Value result = op->getResult(0);
  double elements = double(countElements(result, typical));
  double weight = contracts ? 0.9 : elements * (isBackward() ? 16 : 0.9);
  // A scatter-add sums over a batch as a contraction does. Only the gather that
  // it is the gradient of may take an axis from that batch.
  if (auto scatter = dyn_cast<ScatterOp>(op);
      scatter && scatter.getKind() == Combiner::Add) {
    if (Value model = getModel(result))
      vote(factors.getResult(), get(model), elements);
    weight = 0.5;
  }
  vote(factors.getResult(), getWish(step), weight);
  if (votes.empty() || (contracts && sweep == Sweep::Seed))
    return getWhole(factors.extents);

  auto shard = dyn_cast<ShardOp>(op);
  if (!shard)
    return elect(factors, votes, mesh);
  Placement stated = shard.getPlacement().on(getShape(shard), mesh);
  auto keepClosed = [&](Placement &placement) {
    for (auto [dim, split] : llvm::enumerate(shard.getPlacement().getDims()))
      if (!split.empty())
        placement[dim] = stated[dim];
  };
  for (Vote &each : votes)
    keepClosed(each.factors);
  return elect(factors, votes, mesh);
}

/// The result's placement once sums are combined. An axis that a sum frees goes
/// where it is wished, or back where an operand had it: a reduce-scatter.
Placement Propagator::settle(const Step &step) const {
  const Factors &factors = *step.factors;
  Placement result = factors.compose(factors.getResult(), step.choice, mesh);
  if (isa<ShardOp>(step.op))
    return result;
  refine(result, getWish(step), mesh);
  if (!factors.getReduced(step.choice).empty())
    for (unsigned index : llvm::seq(factors.getResult()))
      refine(result,
             factors.compose(
                 factors.getResult(),
                 factors.project(index, get(step.op->getOperand(index)), mesh),
                 mesh),
             mesh);
  return result;
}

Axes Propagator::resolve(AxesRef axes) const {
  Axes real;
  for (StringAttr axis : axes)
    llvm::append_range(real,
                       isInferred(axis) ? inferred.lookup(axis) : Axes{axis});
  return real;
}

PlacementAttr Propagator::resolve(PlacementAttr placement) const {
  StatedSplits dims = placement.getDims();
  for (Split &split : dims)
    for (Part &part : split)
      part.axes = resolve(part.axes);
  return PlacementAttr::get(mesh.getContext(), std::move(dims));
}

void Propagator::infer(SplitOp op) {
  for (auto [stated, split, extent] :
       llvm::zip(op.getPlacement().getDims(), get(op.getSource()),
                 getShape(op.getSource()))) {
    Sizes extents = llvm::map_to_vector<4>(stated, std::mem_fn(&Part::extent));
    if (extents.size() == 1)
      extents = {extent};
    for (auto [part, group] :
         llvm::zip(stated, cutLoosely(split, extents, mesh))) {
      if (part.axes.size() != 1 || !isInferred(part.axes[0]) ||
          inferred.contains(part.axes[0]))
        continue;
      Axes taken = resolve(toAxes(op.getOver()));
      Split free = drop(
          group, [&](StringAttr x) { return llvm::is_contained(taken, x); },
          mesh);
      if (!free[0].axes.empty())
        inferred[part.axes[0]] = free[0].axes;
    }
  }
}

void Propagator::sweepForward() {
  inferred.clear();
  for (Step &step : steps) {
    if (auto split = dyn_cast<SplitOp>(step.op)) {
      infer(split);
    } else if (auto join = dyn_cast<JoinOp>(step.op)) {
      for (StringAttr axis : toAxes(join.getOver()))
        inferred.try_emplace(axis);
      Placement result = resolve(join.getPlacement()).on(getShape(join), mesh);
      if (!resolve(toAxes(join.getSum())).empty())
        refine(result, getWish(join), mesh);
      placements[join] = std::move(result);
    } else if (step.factors && step.op->getNumOperands()) {
      step.choice = choose(step);
      Placement result = settle(step);
      placements[step.op->getResult(0)] = std::move(result);
    }
  }
}

/// The placement that a result must have, if there is one.
static PlacementAttr getRequired(func::FuncOp function, unsigned result) {
  if (BlockArgument updated = getUpdated(function, result))
    return function.getArgAttrOfType<PlacementAttr>(updated.getArgNumber(),
                                                    kPlacementAttr);
  return function.getResultAttrOfType<PlacementAttr>(result, kPlacementAttr);
}

void Propagator::sweepBackward() {
  wishes.clear();
  for (const Step &step : llvm::reverse(steps)) {
    Operation *op = step.op;
    if (step.factors) {
      Placement choice = choose(step);
      for (unsigned index : llvm::seq(step.factors->getResult()))
        wish(op->getOperand(index), step.factors->compose(index, choice, mesh));
      continue;
    }
    for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
      if (isa<DoneOp>(op) || (index && isa<AfterOp, LikeOp>(op)))
        break;
      PlacementAttr needed;
      if (auto split = dyn_cast<SplitOp>(op))
        needed = resolve(split.getPlacement());
      else if (isa<func::ReturnOp>(op))
        needed = getRequired(function, index);
      wish(operand, needed ? needed.on(getShape(operand), mesh)
                           : getWhole(getShape(operand)));
    }
  }
}

void Propagator::annotate() {
  MLIRContext *context = mesh.getContext();
  auto note = [&](Operation *op, StringRef name, const Placement &placement) {
    if (!getAxes(placement).empty())
      op->setAttr(name, PlacementAttr::get(context, placement));
    else
      op->removeAttr(name);
  };
  auto real = [&](ArrayAttr axes) {
    return toArray(context, resolve(toAxes(axes)));
  };
  for (const Step &step : steps) {
    if (auto split = dyn_cast<SplitOp>(step.op)) {
      split.setPlacementAttr(resolve(split.getPlacement()));
      split.setOverAttr(real(split.getOver()));
    } else if (auto join = dyn_cast<JoinOp>(step.op)) {
      join.setPlacementAttr(resolve(join.getPlacement()));
      join.setOverAttr(real(join.getOver()));
      join.setSumAttr(real(join.getSum()));
      note(join, kPlacementAttr, get(join));
    } else if (step.factors) {
      note(step.op, kFactorsAttr, step.choice);
      note(step.op, kPlacementAttr, get(step.op->getResult(0)));
    }
  }
}

LogicalResult Propagator::run() {
  if (failed(findLocals()))
    return failure();
  for (BlockArgument argument : function.getArguments())
    if (auto stated = function.getArgAttrOfType<PlacementAttr>(
            argument.getArgNumber(), kPlacementAttr))
      placements[argument] = stated.on(getShape(argument), mesh);
  for (Sweep each :
       {Sweep::Seed, Sweep::Guess, Sweep::Draft, Sweep::Wish, Sweep::Place}) {
    sweep = each;
    isBackward() ? sweepBackward() : sweepForward();
  }
  annotate();
  return success();
}

namespace {
struct PropagatePlacements
    : heddle::impl::PropagatePlacementsPassBase<PropagatePlacements> {
  void runOnOperation() override {
    func::FuncOp function = getFunction(getOperation());
    if (function && !function.isExternal() && getMesh(function) &&
        !getFirstCoordinate(function) && failed(Propagator(function).run()))
      signalPassFailure();
  }
};
} // namespace

} // namespace heddle::coll
