//===- PlanWords.cpp - A plan in the words of a graph's author ------------===//

#include "PlanWords.h"
#include "PlanFigures.h"

using namespace mlir;
using namespace heddle;
using llvm::formatv;

std::string report::describeBuffer(Value buffer) {
  graph::TensorType type = graph::getType(buffer);
  auto extents =
      llvm::map_to_vector(type.getShape(), std::mem_fn(&graph::Size::str));
  return toPrintable(
      formatv("{0}[{1}]", plan::getDtype(buffer), llvm::join(extents, ", "))
          .str());
}

std::string report::getBufferName(Value buffer) {
  if (StringAttr name = plan::getStated(buffer, graph::kNameAttr))
    return toPrintable(name);
  if (auto argument = dyn_cast<BlockArgument>(buffer))
    return formatv("argument {0}", argument.getArgNumber());
  for (OpOperand &use : buffer.getUses())
    if (isa<func::ReturnOp>(use.getOwner()))
      return formatv("result {0}", use.getOperandNumber());
  return "";
}

SmallVector<std::string> report::describeFused(plan::LaunchOp launch) {
  llvm::SmallMapVector<StringRef, unsigned, 8> counts;
  for (StringRef name : launch.getFused().getAsValueRange<StringAttr>())
    ++counts[name];
  SmallVector<std::string> ops;
  for (auto [name, count] : counts)
    ops.push_back(toPrintable(name) +
                  (count > 1 ? formatv(" ({0} times)", count).str() : ""));
  return ops;
}

std::string report::describeMovement(plan::StartOp start) {
  if (start.getKind() == plan::Movement::Transfer) {
    auto [from, to] = getRoute(start);
    return formatv("transfer from {0} to {1}", toPrintable(from),
                   toPrintable(to));
  }
  std::string text = stringifyEnum(start.getKind()).str();
  llvm::replace(text, '_', '-');
  return text + " over " +
         toPrintable(
             llvm::join(start.getOver().getAsValueRange<StringAttr>(), ", "));
}

std::string report::describeStage(func::FuncOp plan) {
  coll::StageAttr stage = plan::getStage(plan);
  return stage ? formatv("{0} = {1}", toPrintable(stage.getAxis()),
                         stage.getIndex())
               : std::string();
}
