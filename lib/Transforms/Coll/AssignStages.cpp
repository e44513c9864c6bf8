//===- AssignStages.cpp - Run each op where its operands are --------------===//

#include "StageCopies.h"
#include "Traffic.h"

#include "heddle/Transforms/Coll/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_ASSIGNSTAGESPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

using Stages = StageCopies::Stages;
using Prefer = StageCopies::Prefer;

namespace {
class Assigner {
public:
  Assigner(func::FuncOp function, StringAttr axis)
      : function(function), axis(axis), roles(function),
        copies(roles, graph::getTypicalValues(function)) {}

  LogicalResult run();

private:
  /// The stages that have all that `op` reads, if any of it has a stage.
  Stages findCommonStages(Operation *op) const;
  /// The stages of those operands that are the least willing to move.
  Stages findStayingStages(Operation *op) const;
  StageAttr choose(Operation *op, ArrayRef<StageAttr> candidates) const;
  /// The stages on which a mark needs its source, and has its result.
  std::pair<StageAttr, StageAttr> getMarkedStages(Operation *op) const;
  void place(Operation *op, StageAttr from, StageAttr to, Prefer prefer);
  void assign(Operation *op);
  LogicalResult deliver(OpOperand &result);

  func::FuncOp function;
  StringAttr axis;
  StageRoles roles;
  StageCopies copies;
};
} // namespace

Stages Assigner::findCommonStages(Operation *op) const {
  Stages common;
  for (OpOperand &operand : getReadOperands(op))
    if (copies.getHome(operand.get()))
      common = copies.getStages(operand.get());
  for (OpOperand &operand : getReadOperands(op))
    llvm::erase_if(common, [&](StageAttr stage) {
      return !copies.isOn(operand.get(), stage);
    });
  return common;
}

Stages Assigner::findStayingStages(Operation *op) const {
  Role firmest = Role::Scalar;
  for (OpOperand &operand : getReadOperands(op))
    firmest = std::max(firmest, roles[operand.get()]);
  Stages stages;
  for (OpOperand &operand : llvm::reverse(getReadOperands(op)))
    if (roles[operand.get()] == firmest)
      stages.append(copies.getStages(operand.get()));
  // A sum of scalars, such as a global norm, goes from term to term, and so
  // moves once for each stage.
  if (firmest == Role::Scalar && !stages.empty())
    stages.truncate(1);
  return stages;
}

/// Takes the one nearest to where the result goes; and if that is nowhere, the
/// latest.
StageAttr Assigner::choose(Operation *op,
                           ArrayRef<StageAttr> candidates) const {
  StageAttr destination = roles.getDestination(op);
  int64_t goal = destination ? destination.getIndex() : kMaxStages;
  return *std::ranges::min_element(candidates, {}, [&](StageAttr stage) {
    return std::abs(goal - stage.getIndex());
  });
}

std::pair<StageAttr, StageAttr> Assigner::getMarkedStages(Operation *op) const {
  if (auto move = dyn_cast<MoveOp>(op))
    return {move.getFrom(), move.getTo()};
  StageAttr stage;
  if (auto mark = dyn_cast<StageOp>(op))
    stage = mark.getStage();
  else if (auto like = dyn_cast<LikeOp>(op))
    stage = copies.getHome(like.getModel());
  return {stage, stage};
}

void Assigner::place(Operation *op, StageAttr from, StageAttr to,
                     Prefer prefer) {
  for (OpOperand &operand : getReadOperands(op))
    operand.set(copies.bring(operand.get(), from, prefer));
  for (Value result : op->getResults())
    copies.define(result, to);
}

void Assigner::assign(Operation *op) {
  if (auto [from, to] = getMarkedStages(op); from)
    return place(op, from, to, Prefer::Latest);
  Stages common = findCommonStages(op);
  Stages candidates = common.empty() ? findStayingStages(op) : common;
  if (candidates.empty())
    return;
  StageAttr stage = choose(op, candidates);
  place(op, stage, stage, Prefer::Earliest);
  // What is light is then at hand on each side. Unused copies go at the end.
  if (isCheapToRepeat(op))
    for (StageAttr other : common)
      if (other != stage)
        copies.repeat(op, other);
}

LogicalResult Assigner::deliver(OpOperand &result) {
  unsigned index = result.getOperandNumber();
  Value value = result.get();
  StageAttr home = copies.getHome(value);
  StageAttr stage = getStatedStage(function, index);
  if (BlockArgument updated = graph::getUpdated(function, index)) {
    if (stage && stage != getStatedStage(updated))
      return emitError(function.getLoc())
             << "result " << index
             << " updates an argument, so it cannot have another stage";
    stage = getStatedStage(updated);
  } else if (!stage && graph::getType(value).getRank()) {
    stage = home;
  }

  if (stage) {
    function.setResultAttr(index, kStageAttr, stage);
    result.set(copies.bring(value, stage, Prefer::Latest));
  } else if (home) {
    // A move leaves its tensor where it was, so the last of these is
    // everywhere.
    OpBuilder builder(result.getOwner());
    for (unsigned other : llvm::seq(getMesh(function).count(axis)))
      if (other != home.getIndex())
        result.set(MoveOp::create(
            builder, value.getLoc(), value.getType(), result.get(), home,
            StageAttr::get(axis.getContext(), axis, other)));
  }
  return success();
}

LogicalResult Assigner::run() {
  Block &body = function.front();
  for (BlockArgument argument : function.getArguments())
    if (StageAttr stage = getStatedStage(argument))
      copies.define(argument, stage);
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(body.without_terminator())))
    assign(op);
  for (OpOperand &result : body.getTerminator()->getOpOperands())
    if (failed(deliver(result)))
      return failure();
  eraseUnused(function);
  return success();
}

namespace {
struct AssignStages : heddle::impl::AssignStagesPassBase<AssignStages> {
  void runOnOperation() override {
    func::FuncOp function = graph::getFunction(getOperation());
    if (!function || function.isExternal())
      return;
    if (function->hasAttr(kStageAttr)) {
      emitError(function.getLoc(),
                "only the compiler can put a whole function on a stage");
      return signalPassFailure();
    }
    FailureOr<StringAttr> axis = findStageAxis(function);
    if (failed(axis) || (*axis && failed(Assigner(function, *axis).run())))
      signalPassFailure();
  }
};
} // namespace

} // namespace heddle::coll
