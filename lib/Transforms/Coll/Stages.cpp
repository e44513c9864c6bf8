//===- Stages.cpp - What the passes on pipelines share --------------------===//

#include "Stages.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace heddle::coll {

StageAttr getStatedStage(BlockArgument argument) {
  return cast<func::FuncOp>(argument.getOwner()->getParentOp())
      .getArgAttrOfType<StageAttr>(argument.getArgNumber(), kStageAttr);
}

StageAttr getStatedStage(func::FuncOp function, unsigned result) {
  return function.getResultAttrOfType<StageAttr>(result, kStageAttr);
}

MutableArrayRef<OpOperand> getReadOperands(Operation *op) {
  return isa<graph::AfterOp, LikeOp>(op) ? op->getOpOperands().take_front()
                                         : op->getOpOperands();
}

/// The stage that `op` itself puts its result on; or null.
static StageAttr getNamedStage(Operation *op) {
  return TypeSwitch<Operation *, StageAttr>(op)
      .Case([](StageOp stage) { return stage.getStage(); })
      .Case([](MoveOp move) { return move.getTo(); })
      .Default(StageAttr());
}

/// The axes along which `op` makes ranks differ, or talk.
static Axes getUsedAxes(Operation *op) {
  return TypeSwitch<Operation *, Axes>(op)
      .Case([](ShardOp shard) { return shard.getPlacement().getAxes(); })
      .Case<SplitOp, JoinOp, StartOpInterface>(
          [](auto op) { return toAxes(op.getOver()); })
      .Case([](CoordinateOp op) { return Axes{op.getAxisAttr()}; })
      .Default(Axes());
}

FailureOr<StringAttr> findStageAxis(func::FuncOp function) {
  if (!getMesh(function))
    return StringAttr();
  // Where each axis is first used in either way.
  llvm::MapVector<StringAttr, Location> staged, splitting;
  auto note = [&](StageAttr stage, AxesRef axes, Location loc) {
    if (stage)
      staged.try_emplace(stage.getAxis(), loc);
    for (StringAttr axis : axes)
      splitting.try_emplace(axis, loc);
  };
  for (ArrayAttr ports :
       {function.getAllArgAttrs(), function.getAllResultAttrs()})
    for (Attribute port : ports ? ports.getValue() : ArrayRef<Attribute>()) {
      auto attrs = cast<DictionaryAttr>(port);
      auto placement = attrs.getAs<PlacementAttr>(kPlacementAttr);
      note(attrs.getAs<StageAttr>(kStageAttr),
           placement ? placement.getAxes() : Axes(), function.getLoc());
    }
  for (Operation &op : function.getOps())
    note(getNamedStage(&op), getUsedAxes(&op), op.getLoc());

  if (staged.empty())
    return StringAttr();
  auto [axis, first] = staged.front();
  if (staged.size() > 1)
    return emitError(staged.back().second)
           << "a graph has one pipeline, but there are stages on both " << axis
           << " and " << staged.back().first;
  if (auto *use = splitting.find(axis); use != splitting.end())
    return emitError(use->second)
           << "the axis " << axis
           << " holds the stages of a pipeline, so it cannot also split a "
              "tensor or carry a collective\ngive the mesh another axis for "
              "that";
  if (int64_t count = getMesh(function).count(axis); count > kMaxStages)
    return emitError(first) << "a pipeline has at most " << kMaxStages
                            << " stages, but " << axis << " has " << count;
  return axis;
}

DenseMap<Value, StageAttr> findHomes(func::FuncOp function) {
  DenseMap<Value, StageAttr> homes;
  for (BlockArgument argument : function.getArguments())
    if (StageAttr stage = getStatedStage(argument))
      homes[argument] = stage;
  for (Operation &op : function.getOps()) {
    StageAttr home = getNamedStage(&op);
    for (OpOperand &operand : getReadOperands(&op))
      home = home ? home : homes.lookup(operand.get());
    if (home)
      for (Value result : op.getResults())
        homes[result] = home;
  }
  return homes;
}

} // namespace heddle::coll
