//===- Sequence.cpp - A new order for a block's ops -----------------------===//

#include "Sequence.h"

using namespace mlir;
using namespace heddle::coll;

Sequence::Sequence(Block &block, function_ref<bool(Operation *)> isFree) {
  for (Operation &op : block) {
    states[&op] = {.index = static_cast<unsigned>(ops.size()),
                   .lacks = static_cast<unsigned>(llvm::count_if(
                       op.getOperands(), llvm::IsaPred<OpResult>)),
                   .isFree = isFree(&op)};
    ops.push_back(&op);
    if (isReady(&op))
      ready.push(getIndex(&op));
  }
  for (Operation *op : ops)
    if (isReady(op) && get(op).isFree)
      provide(op);
}

void Sequence::provide(Operation *op) {
  for (SmallVector<Operation *> work{op}; !work.empty();) {
    Operation *source = work.pop_back_val();
    if (std::exchange(states[source].isAtHand, true))
      continue;
    for (Operation *user : source->getUsers()) {
      State &state = states[user];
      if (--state.lacks)
        continue;
      ready.push(state.index);
      if (state.isFree)
        work.push_back(user);
    }
  }
}

Operation *Sequence::takeReady() {
  while (!ready.empty()) {
    Operation *op = ops[ready.top()];
    ready.pop();
    if (!isPlaced(op))
      return op;
  }
  return nullptr;
}

void Sequence::place(Operation *op) {
  if (isPlaced(op))
    return;
  SmallVector<std::pair<Operation *, unsigned>> path{{op, 0}};
  while (!path.empty()) {
    auto [last, operand] = path.back();
    if (operand < last->getNumOperands()) {
      ++path.back().second;
      Operation *source = last->getOperand(operand).getDefiningOp();
      if (source && !isPlaced(source))
        path.emplace_back(source, 0);
      continue;
    }
    path.pop_back();
    states[last].isPlaced = true;
    order.push_back(last);
    provide(last);
  }
}

void Sequence::commit() {
  for (Operation *op : ops)
    place(op);
  for (Operation *op : order)
    if (op != ops.back())
      op->moveBefore(ops.back());
}

void heddle::coll::hoistOperands(Block &block) {
  Sequence(block, [](Operation *) { return false; }).commit();
}
