//===- StageRoles.cpp - Which tensors stay, and which travel --------------===//

#include "StageRoles.h"

using namespace mlir;

namespace heddle::coll {

bool isCheapToRepeat(Operation *op) {
  return isa<graph::MapOp, graph::ReduceOp, graph::ViewOp, graph::ReshapeOp,
             graph::PadOp, graph::AfterOp, SplitOp>(op);
}

StageRoles::StageRoles(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    StageAttr stage = getStatedStage(argument);
    define(argument, stage ? Role::Weight : Role::Input, stage);
  }
  unsigned position = 0;
  for (Operation &op : function.front().without_terminator()) {
    infer(&op);
    ++position;
  }
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    Destination first;
    if (StageAttr anchor = findAnchor(&op))
      first = {anchor, position};
    for (Operation *user : op.getUsers())
      if (Destination next = destinations.lookup(user);
          next.position < first.position)
        first = next;
    destinations[&op] = first;
    --position;
  }
}

void StageRoles::define(Value value, Role role, StageAttr stage) {
  auto tensor = dyn_cast<graph::TensorType>(value.getType());
  if (tensor && tensor.getNumElements() == 1)
    role = role < Role::Scalar ? Role::Constant : Role::Scalar;
  roles[value] = role;
  if (role == Role::Weight)
    weights[value] = stage;
}

void StageRoles::infer(Operation *op) {
  if (auto mark = dyn_cast<StageOp>(op)) {
    Role source = roles.lookup(mark.getSource());
    return define(mark, source == Role::Activation ? source : Role::Weight,
                  mark.getStage());
  }
  if (auto like = dyn_cast<LikeOp>(op);
      like && roles.lookup(like.getModel()) >= Role::Scalar)
    return define(like, roles.lookup(like.getModel()),
                  weights.lookup(like.getModel()));

  Role role = Role::Constant;
  StageAttr stage;
  bool isData = isa<MicroBatchOp, MoveOp>(op) ||
                !(isCheapToRepeat(op) || isa<CollDialect>(op->getDialect()));
  for (OpOperand &operand : getReadOperands(op)) {
    Role each = roles.lookup(operand.get());
    role = std::max(role, each);
    isData |= each == Role::Input || each == Role::Activation;
    if (StageAttr own = weights.lookup(operand.get())) {
      isData |= stage && stage != own;
      stage = own;
    }
  }
  if (isa<MoveOp>(op) || (isData && role >= Role::Scalar))
    role = Role::Activation;
  for (Value result : op->getResults())
    define(result, role, stage);
}

StageAttr StageRoles::findAnchor(Operation *op) const {
  if (auto mark = dyn_cast<StageOp>(op))
    return mark.getStage();
  if (auto like = dyn_cast<LikeOp>(op))
    return weights.lookup(like.getModel());
  for (OpOperand &operand : llvm::reverse(getReadOperands(op)))
    if (StageAttr stage = weights.lookup(operand.get()))
      return stage;
  return {};
}

} // namespace heddle::coll
