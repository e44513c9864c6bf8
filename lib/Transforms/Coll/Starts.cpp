//===- Starts.cpp - Building collectives and transfers --------------------===//

#include "Starts.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

using namespace mlir;

namespace heddle::coll {

Route getRoute(StartOpInterface start) {
  NamedAttrList attrs(start->getAttrDictionary());
  attrs.erase("cause");
  return {start->getName(), attrs.getDictionary(start.getContext())};
}

Value waitFor(OpBuilder &builder, Operation *start) {
  return DoneOp::create(builder, start->getLoc(), start->getResult(0))
      .getResult(0);
}

StartOpInterface startLike(OpBuilder &builder, StartOpInterface model,
                           ValueRange inputs, TypeRange outputs) {
  Type pending =
      PendingType::get(builder.getContext(), llvm::to_vector(outputs));
  return clone(builder, model, pending, inputs);
}

StartOpInterface mergeStarts(ArrayRef<StartOpInterface> starts,
                             Operation *begin, Operation *end) {
  SmallVector<Value> inputs, outputs;
  for (StartOpInterface start : starts) {
    llvm::append_range(inputs, start->getOperands());
    llvm::append_range(outputs, start.getDone()->getResults());
  }
  OpBuilder builder(begin);
  StartOpInterface merged =
      startLike(builder, starts.front(), inputs, ValueRange(outputs));
  builder.setInsertionPoint(end);
  auto done = DoneOp::create(builder, merged.getLoc(), merged->getResult(0));
  for (auto [old, output] : llvm::zip(outputs, done.getResults()))
    old.replaceAllUsesWith(output);
  for (StartOpInterface start : starts) {
    start.getDone()->erase();
    start->erase();
  }
  return merged;
}

} // namespace heddle::coll
