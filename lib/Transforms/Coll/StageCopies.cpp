//===- StageCopies.cpp - One tensor on several stages ---------------------===//
//
// A stage of a transformer first meets its weights in `norm(h) * gain`, and
// then needs `h` for the residual. To move each operand as it is asked for
// would send two tensors, and two gradients back. So a move looks back through
// light ops for the cheapest cut, here `h`, and the norm runs on the new stage.
//
//===----------------------------------------------------------------------===//

#include "StageCopies.h"

#include <map>

using namespace mlir;

namespace heddle::coll {

/// How many ops a move looks back through, which keeps the time linear.
constexpr unsigned kMaxRepeatedOps = 48;
/// What a message costs beside its elements, in bits.
constexpr double kMessageBits = 8 * 256;

void StageCopies::define(Value value, StageAttr stage) {
  unsigned position = storage.size();
  tensors[value] = &storage.emplace_back(Tensor{{{stage, value}}, position});
}

void StageCopies::add(Value original, StageAttr stage, Value copy) {
  Tensor *tensor = tensors.at(original);
  tensor->copies.emplace_back(stage, copy);
  tensors[copy] = tensor;
}

StageAttr StageCopies::getHome(Value value) const {
  Tensor *tensor = tensors.lookup(value);
  return tensor ? tensor->copies.front().first : StageAttr();
}

StageCopies::Stages StageCopies::getStages(Value value) const {
  Tensor *tensor = tensors.lookup(value);
  return tensor ? Stages(llvm::make_first_range(tensor->copies)) : Stages();
}

Value StageCopies::find(Value value, StageAttr stage) const {
  Tensor *tensor = tensors.lookup(value);
  if (!tensor)
    return value;
  for (auto [where, copy] : tensor->copies)
    if (where == stage)
      return copy;
  return {};
}

bool StageCopies::isOn(Value value, StageAttr stage) const {
  return find(value, stage) != nullptr;
}

double StageCopies::getCost(const Tensor &tensor) const {
  // A rank's part looks smaller than its whole tensor, but the same bytes move.
  if (tensor.getOriginal().getDefiningOp<SplitOp>())
    return INFINITY;
  Value value = tensor.getOriginal();
  return kMessageBits +
         static_cast<double>(graph::countElements(value, typical)) *
             graph::getElement(value).getIntOrFloatBitWidth();
}

/// An op that applies a weight stays with it.
bool StageCopies::isRepeatable(const Tensor &tensor) const {
  Operation *op = tensor.getOriginal().getDefiningOp();
  if (!op || !isCheapToRepeat(op))
    return false;
  return roles[tensor.getOriginal()] == Role::Weight ||
         llvm::none_of(getReadOperands(op), [&](OpOperand &operand) {
           Tensor *source = tensors.lookup(operand.get());
           return source && roles[source->getOriginal()] == Role::Weight;
         });
}

SmallVector<Operation *> StageCopies::findCut(Value value, StageAttr stage,
                                              Prefer prefer) const {
  // What would have to move, from the latest.
  std::map<unsigned, const Tensor *, std::greater<>> missing;
  auto need = [&](Value operand) {
    if (const Tensor *tensor = tensors.lookup(operand); !isOn(operand, stage))
      missing.try_emplace(tensor->position, tensor);
  };
  need(value);
  SmallVector<Operation *> repeated;
  double least = INFINITY;
  size_t count = 0;
  while (true) {
    double cost = 0;
    for (const Tensor *tensor : llvm::make_second_range(missing))
      cost += getCost(*tensor);
    if (cost < least || (cost == least && prefer == Prefer::Earliest)) {
      least = cost;
      count = repeated.size();
    }
    if (missing.empty() || repeated.size() == kMaxRepeatedOps ||
        !isRepeatable(*missing.begin()->second))
      break;
    repeated.push_back(missing.begin()->second->getOriginal().getDefiningOp());
    missing.erase(missing.begin());
    for (OpOperand &operand : getReadOperands(repeated.back()))
      need(operand.get());
  }
  repeated.truncate(count);
  return repeated;
}

void StageCopies::move(Value value, StageAttr stage) {
  if (isOn(value, stage))
    return;
  Value original = tensors.at(value)->getOriginal();
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(original);
  add(original, stage,
      MoveOp::create(builder, original.getLoc(), original.getType(), original,
                     getHome(value), stage));
}

void StageCopies::repeat(Operation *op, StageAttr stage) {
  OpBuilder builder(op->getContext());
  builder.setInsertionPointAfter(op);
  Operation *copy = builder.clone(*op);
  for (OpOperand &operand : getReadOperands(copy))
    operand.set(find(operand.get(), stage));
  add(op->getResult(0), stage, copy->getResult(0));
}

Value StageCopies::bring(Value value, StageAttr stage, Prefer prefer) {
  if (Value there = find(value, stage))
    return there;
  SmallVector<Operation *> repeated = findCut(value, stage, prefer);
  for (Operation *op : llvm::reverse(repeated)) {
    for (OpOperand &operand : getReadOperands(op))
      move(operand.get(), stage);
    repeat(op, stage);
  }
  move(value, stage);
  return find(value, stage);
}

} // namespace heddle::coll
