//===- Partition.cpp - From whole tensors to one rank's parts -------------===//

#include "LocalOps.h"

#include "heddle/Transforms/Coll/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace heddle {
#define GEN_PASS_DEF_PARTITIONPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle::graph;

namespace heddle::coll {
namespace {

/// Builds the local ops in order, after the function's old ones.
class Partitioner {
public:
  Partitioner(func::FuncOp function, Rank rank)
      : function(function), rank(rank), mesh(rank.mesh),
        b(function.front().getTerminator()) {}

  LogicalResult run();

private:
  void addArguments();
  LogicalResult add(Operation *op);
  void addWithFactors(Operation *op, const Factors &factors);
  Shard findOpenSums(ValueRange operands) const;
  bool addOnPartialSums(Operation *op, const Factors &factors);
  void addOnWholes(Operation *op);
  void addResults(func::ReturnOp op);

  /// The local value of `tensor` under a placement, for `user`.
  Value get(Value tensor, const Placement &placement, Operation *user,
            AxesRef partial = {});
  Shard compute(Operation *op, const Factors &factors, const Placement &choice,
                Operation *user);
  Shard build(Operation *op, const Factors &factors, const Placement &choice,
              SmallVector<Value> operands);
  Placement read(Attribute stated, ArrayRef<Size> shape) const {
    auto placement = dyn_cast_if_present<PlacementAttr>(stated);
    return placement ? placement.on(shape, mesh) : getWhole(shape);
  }
  /// The placement that propagation gave it.
  Placement getSettled(Value tensor);
  bool isDeferred(Operation *op) const;
  int64_t count(Value tensor) const {
    return countElements(tensor, getTypicalValues(function));
  }

  func::FuncOp function;
  Rank rank;
  MeshAttr mesh;
  TensorBuilder b;
  DenseMap<Value, Shard> shards;
  /// The other placements in which a tensor has been needed.
  DenseMap<Value, SmallVector<Shard, 1>> copies;
};
} // namespace

/// Whether at most one op reads its elements.
static bool hasOneReader(Value tensor) {
  return llvm::hasNItemsOrLess(
      tensor.use_begin(), tensor.use_end(), 1, [](OpOperand &use) {
        return !use.getOperandNumber() || !isa<LikeOp, AfterOp>(use.getOwner());
      });
}

/// An op that costs nothing is built for each user, as that one needs it. So a
/// mask is never sent, and what is broadcast or transposed moves before that.
bool Partitioner::isDeferred(Operation *op) const {
  auto view = dyn_cast<ViewOp>(op);
  if (!view)
    return isa<RuleOpInterface>(op) && !op->getNumOperands();
  return count(view) >= count(view.getSource()) &&
         !view.getSource().getDefiningOp<ViewOp>();
}

Placement Partitioner::getSettled(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return read(
      op ? op->getAttr(kPlacementAttr)
         : function.getArgAttr(cast<BlockArgument>(tensor).getArgNumber(),
                               kPlacementAttr),
      getShape(tensor));
}

Shard Partitioner::compute(Operation *op, const Factors &factors,
                           const Placement &choice, Operation *user) {
  SmallVector<Value> operands;
  // What a scatter adds to counts once among the ranks that add.
  for (unsigned index : llvm::seq(factors.getResult()))
    operands.push_back(
        get(op->getOperand(index), factors.compose(index, choice, mesh), user,
            isa<ScatterOp>(op) && index == 1 ? factors.getReduced(choice)
                                             : Axes()));
  return build(op, factors, choice, operands);
}

Shard Partitioner::build(Operation *op, const Factors &factors,
                         const Placement &choice, SmallVector<Value> operands) {
  if (auto after = dyn_cast<AfterOp>(op))
    for (Value earlier : after.getEarlier())
      operands.push_back(shards.contains(earlier)
                             ? shards[earlier].value
                             : get(earlier, getSettled(earlier), op));
  Location loc = b.getLoc();
  b.setLoc(op->getLoc());
  Shard result = buildLocal(b, rank, op, factors, choice, operands);
  b.setLoc(loc);
  return result;
}

Value Partitioner::get(Value tensor, const Placement &placement,
                       Operation *user, AxesRef partial) {
  if (partial.empty())
    for (const Shard &copy : copies[tensor])
      if (copy.placement == placement)
        return copy.value;
  Shard shard = shards.lookup(tensor);
  if (!shard.value) {
    Operation *op = tensor.getDefiningOp();
    Factors factors = *Factors::of(op);
    shard =
        compute(op, factors,
                factors.project(factors.getResult(), placement, mesh), user);
  } else if (!shard.partial.empty() && !hasOneReader(tensor)) {
    shard = shards[tensor] =
        reshard(b, rank, shard, getSettled(tensor), {}, user);
  }
  shard = reshard(b, rank, shard, placement, partial, user);
  if (partial.empty())
    copies[tensor].push_back(shard);
  return shard.value;
}

/// The open sums of `operands`, in the placement of the first. It has the axes
/// that all have. Scalars take those that any has, which lets a norm over many
/// differently placed tensors end in one collective.
Shard Partitioner::findOpenSums(ValueRange operands) const {
  Shard sums{nullptr, shards.lookup(operands[0]).placement};
  for (StringAttr axis : mesh.getAxes()) {
    size_t count = 0;
    for (Value operand : operands)
      if (auto found = shards.find(operand);
          found != shards.end() && hasOneReader(operand) &&
          llvm::is_contained(found->second.partial, axis)) {
        ++count;
        if (!isa_and_present<ReduceOp>(sums.origin))
          sums.origin = found->second.origin;
      }
    if (count == operands.size() || (count && getShape(operands[0]).empty()))
      sums.partial.push_back(axis);
  }
  return sums;
}

/// Leaves a sum open through a linear op, so that several take one collective,
/// and a later op can ask for a reduce-scatter.
bool Partitioner::addOnPartialSums(Operation *op, const Factors &factors) {
  ValueRange operands = op->getOperands().take_front(factors.getResult());
  Shard first = operands.empty() ? Shard() : findOpenSums(operands);
  // A product's terms travel in its own 16 bits, as they do in Megatron. Those
  // of a reduction are few, and stay exact.
  if (first.partial.empty() || !isLinear(op, !isa<ReduceOp>(first.origin)))
    return false;
  // It must not make more to send, unless a sum is still to come.
  Value result = op->getResult(0);
  auto weigh = [&](Value tensor) {
    return count(tensor) *
           (isa<MapOp>(op) ? getElement(tensor).getIntOrFloatBitWidth() : 1);
  };
  if (operands.size() == 1 && weigh(result) > weigh(operands[0]) &&
      !(isa<MapOp>(op) &&
        llvm::all_of(op->getUsers(), llvm::IsaPred<ReduceOp, ScatterOp>)))
    return false;
  Placement choice = factors.project(0, first.placement, mesh);
  if (factors.compose(0, choice, mesh) != first.placement)
    return false;
  auto locals = llvm::map_to_vector(operands, [&](Value operand) {
    return get(operand, first.placement, op, first.partial);
  });
  Shard shard = build(op, factors, choice, locals);
  llvm::append_range(shard.partial, first.partial);
  shard.origin = isa<ReduceOp>(op) ? op : first.origin;
  shards[result] = std::move(shard);
  return true;
}

void Partitioner::addWithFactors(Operation *op, const Factors &factors) {
  if (addOnPartialSums(op, factors) || isDeferred(op))
    return;
  Shard shard = compute(op, factors,
                        read(op->getAttr(kFactorsAttr), factors.extents), op);
  shards[op->getResult(0)] = std::move(shard);
}

void Partitioner::addOnWholes(Operation *op) {
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isa<PendingType>(operand.getType())
               ? shards[operand].value
               : get(operand, getWhole(getShape(operand)), op);
  });
  Operation *local = clone(b, op, op->getResultTypes(), operands);
  for (auto [result, value] : llvm::zip(op->getResults(), local->getResults()))
    shards[result] = {value, isa<PendingType>(value.getType())
                                 ? Placement()
                                 : getWhole(getShape(value))};
}

LogicalResult Partitioner::add(Operation *op) {
  b.setLoc(op->getLoc());
  auto define = [&](Value value) {
    shards[op->getResult(0)] = {value, getWhole(getShape(value))};
  };
  if (auto split = dyn_cast<SplitOp>(op)) {
    Value source = split.getSource();
    define(get(source, read(split.getPlacement(), getShape(source)), op));
  } else if (auto join = dyn_cast<JoinOp>(op)) {
    Value source = join.getSource();
    Placement placement = read(join.getPlacement(), getShape(join));
    if (ArrayRef(rank.getShape(placement)) != getShape(source))
      return emitError(join.getLoc())
             << "this join needs parts of "
             << graph::TensorType::get(rank.getShape(placement),
                                       getElement(join));
    Axes summed = toAxes(join.getSum());
    llvm::erase_if(summed, [&](StringAttr x) { return mesh.count(x) == 1; });
    Value local = get(source, getWhole(getShape(source)), op);
    shards[join] = {local, placement, summed, op};
  } else if (auto coordinate = dyn_cast<CoordinateOp>(op)) {
    define(b.index({}, rank.getCoordinate(coordinate.getAxisAttr())));
  } else if (std::optional<Factors> factors = Factors::of(op)) {
    addWithFactors(op, *factors);
  } else if (op->getNumRegions()) {
    return op->emitOpError("must be gone before partitioning");
  } else {
    addOnWholes(op);
  }
  return success();
}

void Partitioner::addArguments() {
  Block &body = function.front();
  for (unsigned index : llvm::seq(function.getNumArguments())) {
    BlockArgument whole = body.getArgument(index);
    Placement placement = getSettled(whole);
    shards[whole] = {
        body.addArgument(
            graph::TensorType::get(rank.getShape(placement), getElement(whole)),
            whole.getLoc()),
        placement};
    if (function.getArgAttr(index, kPlacementAttr))
      function.setArgAttr(
          index, kWholeAttr,
          SizesAttr::get(b.getContext(), Sizes(getShape(whole))));
  }
}

/// The placement that the user wrote for a tensor, or for the one that it is
/// the gradient of. It may name axes of one rank, which others leave out.
static Attribute findStated(Value tensor, func::FuncOp function) {
  while (auto like = tensor.getDefiningOp<LikeOp>())
    tensor = like.getModel();
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    return function.getArgAttr(argument.getArgNumber(), kPlacementAttr);
  auto shard = tensor.getDefiningOp<ShardOp>();
  return shard && !llvm::is_contained(shard.getPlacement().getDims(), Split())
             ? shard.getPlacement()
             : Attribute();
}

void Partitioner::addResults(func::ReturnOp op) {
  b.setLoc(op.getLoc());
  SmallVector<Value> results;
  for (OpOperand &operand : op->getOpOperands()) {
    Value tensor = operand.get();
    unsigned index = operand.getOperandNumber();
    ArrayRef<Size> shape = getShape(tensor);
    Attribute stated = function.getResultAttr(index, kPlacementAttr);
    if (BlockArgument updated = getUpdated(function, index)) {
      stated = function.getArgAttr(updated.getArgNumber(), kPlacementAttr);
    } else if (!stated && !function.getResultAttr(index, kStridesAttr)) {
      Placement settled = getSettled(tensor);
      stated = findStated(tensor, function);
      if (read(stated, shape) != settled)
        stated = PlacementAttr::get(b.getContext(), settled);
    }
    results.push_back(get(tensor, read(stated, shape), op));
    function.removeResultAttr(index, b.getStringAttr(kPlacementAttr));
    if (stated && !cast<PlacementAttr>(stated).getAxes().empty()) {
      function.setResultAttr(index, kPlacementAttr, stated);
      function.setResultAttr(index, kWholeAttr,
                             SizesAttr::get(b.getContext(), Sizes(shape)));
    }
  }
  op->setOperands(results);
}

LogicalResult Partitioner::run() {
  Block &body = function.front();
  auto wholes =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  addArguments();
  for (Operation *op : wholes)
    if (failed(add(op)))
      return failure();
  auto terminator = cast<func::ReturnOp>(body.getTerminator());
  addResults(terminator);
  for (Operation *op : llvm::reverse(wholes))
    op->erase();
  body.eraseArguments(0, function.getNumArguments());
  function.setType(
      b.getFunctionType(body.getArgumentTypes(), terminator.getOperandTypes()));
  return success();
}

namespace {
struct Partition : heddle::impl::PartitionPassBase<Partition> {
  void runOnOperation() override {
    func::FuncOp function = getFunction(getOperation());
    if (!function || function.isExternal() || !getMesh(function) ||
        getFirstCoordinate(function))
      return;
    FailureOr<Rank> rank = addCoordinates(function);
    if (failed(rank) || failed(Partitioner(function, *rank).run()))
      signalPassFailure();
  }
};
} // namespace

} // namespace heddle::coll
