//===- CollOps.cpp - The constraints of the ops ---------------------------===//

#include "Coll/Coll.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::coll;
using graph::getShape;

#define GET_OP_CLASSES
#include "Coll/ops.cpp.inc"

static LogicalResult verifyAxes(Operation *op, AxesRef axes,
                                bool mayInfer = false) {
  MeshAttr mesh = getMesh(op);
  if (!mesh)
    return op->emitOpError("needs a function with a mesh");
  llvm::SmallDenseSet<StringAttr> seen;
  for (StringAttr axis : axes) {
    if (!mesh.find(axis) && !(mayInfer && isInferred(axis)))
      return op->emitOpError() << "names " << axis << ", which the mesh lacks";
    if (!seen.insert(axis).second)
      return op->emitOpError() << "names " << axis << " twice";
  }
  return success();
}

static LogicalResult verifyStage(Operation *op, StringAttr axis,
                                 unsigned index) {
  if (failed(verifyAxes(op, axis)))
    return failure();
  if (int64_t count = getMesh(op).count(axis); index >= count)
    return op->emitOpError() << "names the coordinate " << index << ", but "
                             << axis << " has " << count;
  return success();
}

LogicalResult ShardOp::verify() {
  return failure(failed(verifyAxes(*this, {})) ||
                 failed(getPlacement().fits(getShape(*this), getMesh(*this),
                                            [&] { return emitError(); })));
}

LogicalResult LikeOp::verify() {
  if (getShape(getSource()) != getShape(getModel()))
    return emitOpError("needs a model of its own shape");
  return verifyAxes(*this, {});
}

LogicalResult StageOp::verify() {
  return verifyStage(*this, getStage().getAxis(), getStage().getIndex());
}

LogicalResult MoveOp::verify() {
  if (getFrom().getAxis() != getTo().getAxis() || getFrom() == getTo())
    return emitOpError("needs two stages of one axis");
  return verifyStage(*this, getTo().getAxis(),
                     std::max(getFrom().getIndex(), getTo().getIndex()));
}

LogicalResult KeepOp::verify() {
  return getMemory().empty() ? emitOpError("must name a memory") : success();
}

/// Checks what a split and a join share.
static LogicalResult verifyBorder(Operation *op, Value whole, Value local,
                                  PlacementAttr placement, AxesRef over) {
  auto emitError = [&] { return op->emitError(); };
  if (failed(verifyAxes(op, over, /*mayInfer=*/true)) ||
      failed(placement.fits(getShape(whole), getMesh(op), emitError,
                            /*mayInfer=*/true)))
    return failure();
  if (getShape(whole).size() != getShape(local).size() ||
      graph::getElement(whole) != graph::getElement(local))
    return op->emitOpError("must keep the rank and the element type");
  if (llvm::is_contained(placement.getDims(), Split()))
    return op->emitOpError("cannot leave a dimension open");
  for (StringAttr axis : placement.getAxes())
    if (!llvm::is_contained(over, axis))
      return op->emitOpError() << "is not over " << axis;
  return success();
}

LogicalResult SplitOp::verify() {
  return verifyBorder(*this, getSource(), *this, getPlacement(),
                      toAxes(getOver()));
}

LogicalResult JoinOp::verify() {
  Axes over = toAxes(getOver()), named = toAxes(getSum());
  llvm::append_range(named, getPlacement().getAxes());
  if (failed(verifyBorder(*this, *this, getSource(), getPlacement(), over)) ||
      failed(verifyAxes(*this, named, /*mayInfer=*/true)))
    return failure();
  for (StringAttr axis : named)
    if (!llvm::is_contained(over, axis))
      return emitOpError() << "is not over " << axis;
  for (StringAttr axis : over)
    if (isInferred(axis) && !llvm::is_contained(named, axis))
      return emitOpError() << "must place or sum " << axis;
  if (!getSum().empty() && getType().getElementType().isInteger(1))
    return emitOpError("cannot add i1; extend it first");
  return success();
}

LogicalResult CoordinateOp::verify() {
  if (getType().getRank() || !getType().getElementType().isInteger(64))
    return emitOpError("must give an i64 of rank 0");
  return verifyAxes(*this, getAxisAttr());
}

//===----------------------------------------------------------------------===//
// Collectives
//===----------------------------------------------------------------------===//

static ArrayRef<Type> getPendingTypes(Operation *start) {
  return cast<PendingType>(start->getResult(0).getType()).getTensors();
}

static LogicalResult verifyDone(Operation *op) {
  if (!op->hasOneUse() || !isa<DoneOp>(*op->user_begin()))
    return op->emitOpError("must be used by one coll.done, and nothing else");
  if (!llvm::all_of(getPendingTypes(op), llvm::IsaPred<graph::TensorType>))
    return op->emitOpError("can only move tensors");
  return success();
}

static LogicalResult verifyStart(StartOpInterface op, bool hasOneAxis = true) {
  size_t axes = op.getOver().size();
  if (hasOneAxis ? axes != 1 : !axes)
    return op.emitOpError(hasOneAxis ? "needs one axis" : "needs an axis");
  return failure(failed(verifyAxes(op, op.getAxes())) ||
                 failed(verifyDone(op)));
}

static LogicalResult verifySameTypes(Operation *op) {
  if (!llvm::equal(op->getOperandTypes(), getPendingTypes(op)))
    return op->emitOpError("must keep the types");
  return success();
}

static LogicalResult verifySummable(Operation *op) {
  for (Value input : op->getOperands())
    if (graph::getElement(input).isInteger(1))
      return op->emitOpError("cannot add i1; extend it first");
  return success();
}

/// The type of one row of a tensor that has one for each rank; or null.
static Type getRow(StartOpInterface op, Type stacked) {
  auto tensor = cast<graph::TensorType>(stacked);
  if (!tensor.getRank() ||
      tensor.getShape()[0] != getMesh(op).count(op.getAxes()))
    return {};
  return graph::TensorType::get(tensor.getShape().drop_front(),
                                tensor.getElementType());
}

static LogicalResult verifyStacks(StartOpInterface op, TypeRange stacks,
                                  TypeRange rows) {
  auto toRow = [&](Type stacked) { return getRow(op, stacked); };
  if (!llvm::equal(llvm::map_range(stacks, toRow), rows))
    return op.emitOpError() << "needs (" << stacks << ") to have a row of ("
                            << rows << ") for each rank";
  return success();
}

LogicalResult AllReduceOp::verify() {
  return failure(failed(verifyStart(*this, /*hasOneAxis=*/false)) ||
                 failed(verifySameTypes(*this)) ||
                 failed(verifySummable(*this)));
}

LogicalResult AllGatherOp::verify() {
  return failure(
      failed(verifyStart(*this)) ||
      failed(verifyStacks(*this, getPendingTypes(*this), getOperandTypes())));
}

LogicalResult ReduceScatterOp::verify() {
  return failure(
      failed(verifyStart(*this)) || failed(verifySummable(*this)) ||
      failed(verifyStacks(*this, getOperandTypes(), getPendingTypes(*this))));
}

LogicalResult AllToAllOp::verify() {
  if (failed(verifyStart(*this)) || failed(verifySameTypes(*this)))
    return failure();
  for (Type type : getOperandTypes())
    if (!getRow(*this, type))
      return emitOpError() << "needs " << type
                           << " to have a row for each rank";
  return success();
}

LogicalResult PermuteOp::verify() {
  if (failed(verifyStart(*this)) || failed(verifySameTypes(*this)))
    return failure();
  int64_t ranks = getMesh(*this).count(getAxes());
  DenseSet<int64_t> reached;
  if (std::ssize(getTargets()) != ranks ||
      llvm::any_of(getTargets(), [&](int64_t target) {
        return target != -1 && (target < 0 || target >= ranks ||
                                !reached.insert(target).second);
      }))
    return emitOpError() << "needs " << ranks
                         << " targets, each a different rank or -1";
  return success();
}

LogicalResult SendOp::verify() {
  if (!getPendingTypes(*this).empty())
    return emitOpError("gives no tensors");
  return failure(failed(verifyStart(*this)) ||
                 failed(verifyStage(*this, getAxes()[0], getPeer())));
}

LogicalResult ReceiveOp::verify() {
  if (!getInputs().empty())
    return emitOpError("takes no tensors");
  return failure(failed(verifyStart(*this)) ||
                 failed(verifyStage(*this, getAxes()[0], getPeer())));
}

LogicalResult TransferOp::verify() {
  if (!getOver().empty() || getFrom() == getTo() || getFrom().empty() ||
      getTo().empty())
    return emitOpError("needs two memories, and no axes");
  return failure(failed(verifyDone(*this)) || failed(verifySameTypes(*this)));
}

LogicalResult DoneOp::verify() {
  if (!getStart() || getStart()->getBlock() != getOperation()->getBlock())
    return emitOpError("needs its start in the same block");
  return success();
}

/// The other rank waits for a send or a receive, even if nothing here does.
void DoneOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (isa_and_present<SendOp, ReceiveOp>(getPending().getDefiningOp()))
    effects.emplace_back(MemoryEffects::Write::get());
}
