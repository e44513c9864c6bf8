//===- Plan.cpp - The plan dialect ----------------------------------------===//

#include "Plan/Plan.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::plan;

#include "Plan/dialects.cpp.inc"
#include "Plan/enums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "Plan/types.cpp.inc"
#define GET_OP_CLASSES
#include "Plan/ops.cpp.inc"

void PlanDialect::initialize() {
  addTypes<EventType, FlightType>();
  addOperations<
#define GET_OP_LIST
#include "Plan/ops.cpp.inc"
      >();
}

/// Checks that each of `sizes` has a value once the symbols have theirs.
static LogicalResult verifySizes(Operation *op, ArrayRef<graph::Size> sizes) {
  auto function = dyn_cast<func::FuncOp>(op->getParentOp());
  if (!function)
    return op->emitOpError("must be directly in a function");
  for (const graph::Size &size : sizes)
    if (size.count(graph::Size::Atom::Coordinate) ||
        size.count(graph::Size::Atom::Symbol) >
            graph::getTypicalValues(function).size())
      return op->emitOpError()
             << "uses " << size.str() << ", which the symbols do not settle";
  return success();
}

LogicalResult SlotOp::verify() {
  for (Value lower : getAbove())
    if (!lower.getDefiningOp<SlotOp>() ||
        plan::getMemory(lower) != plan::getMemory(*this))
      return emitOpError("can lie only above slots of its own memory");
  return verifySizes(*this, getType().getShape());
}

LogicalResult WindowOp::verify() {
  unsigned rank = getType().getRank();
  if (getOffset().size() != 1 || getShape().size() != rank ||
      getStrides().size() != rank)
    return emitOpError(
        "needs one offset, and an extent and a stride for each dimension");
  return success(succeeded(verifySizes(*this, getOffset())) &&
                 succeeded(verifySizes(*this, getShape())) &&
                 succeeded(verifySizes(*this, getStrides())) &&
                 succeeded(verifySizes(*this, graph::getShape(getBuffer()))));
}

LogicalResult SizeOp::verify() {
  return getValue().size() == 1 ? verifySizes(*this, getValue())
                                : emitOpError("needs one size");
}

WindowOp LaunchOp::getWindow(unsigned operand) {
  return getInputs()[operand].getDefiningOp<WindowOp>();
}

bool LaunchOp::isWritten(unsigned operand) {
  return llvm::is_contained(getWrites(), static_cast<int32_t>(operand));
}

LogicalResult LaunchOp::verify() {
  if (getGrid().size() != 3)
    return emitOpError("needs three extents of the grid");
  for (Value input : getInputs())
    if (!isa_and_present<WindowOp, SizeOp>(input.getDefiningOp()) &&
        !graph::isScalarArgument(input))
      return emitOpError("takes only windows, sizes and scalar arguments");
  for (size_t operand : getWrites())
    if (operand >= getInputs().size() || !getWindow(operand))
      return emitOpError("can write only its windows");
  StringRef own = getHost() ? kHost : kDevice;
  for (Touch touch : getTouches(*this))
    if (StringRef memory = getMemory(touch.window.getBuffer()); memory != own)
      return emitOpError() << "runs on the " << own
                           << ", and cannot reach a buffer in " << memory;
  return verifySizes(*this, getGrid());
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto module =
      symbols.lookupNearestSymbolFrom<ModuleOp>(*this, getKernelAttr());
  func::FuncOp kernel = module ? graph::getFunction(module) : func::FuncOp();
  auto passed = llvm::map_to_vector(getInputs(), [](Value input) {
    return graph::isScalarArgument(input) ? graph::getElement(input)
                                          : input.getType();
  });
  if (!kernel || kernel.getArgumentTypes() != ArrayRef(passed))
    return emitOpError() << "needs a module " << getKernelAttr()
                         << " with a kernel that takes (" << passed << ")";
  return success();
}

LogicalResult StartOp::verify() {
  for (Value operand : getOperands())
    if (auto window = operand.getDefiningOp<WindowOp>();
        !window || !llvm::equal(window.getStrides(), graph::Sizes{1}))
      return emitOpError("takes only windows with one stride, of 1");
  size_t count = std::max(getSources().size(), getTargets().size());
  if (getSources().size() != (getKind() == Movement::Receive ? 0 : count) ||
      getTargets().size() != (getKind() == Movement::Send ? 0 : count))
    return emitOpError("has the wrong number of sources or targets");
  if (!getFlight().hasOneUse() || !isa<FinishOp>(*getFlight().user_begin()))
    return emitOpError("must be used by one plan.finish, and nothing else");
  coll::MeshAttr mesh = coll::getMesh(*this);
  for (StringAttr axis : coll::toAxes(getOver()))
    if (!mesh || !mesh.find(axis))
      return emitOpError() << "names " << axis << ", which the mesh lacks";
  return success();
}

StartOp FinishOp::getStart() { return getFlight().getDefiningOp<StartOp>(); }

LogicalResult FinishOp::verify() {
  return getStart() ? success() : emitOpError("needs a plan.start");
}

SmallVector<Touch> plan::getTouches(Operation *step) {
  SmallVector<Touch> touches;
  if (auto finish = dyn_cast<FinishOp>(step))
    step = finish.getStart();
  auto launch = dyn_cast<LaunchOp>(step);
  for (auto [index, operand] : llvm::enumerate(step->getOperands()))
    if (auto window = operand.getDefiningOp<WindowOp>())
      touches.push_back(
          {window, launch ? launch.isWritten(index)
                          : index >= cast<StartOp>(step).getSources().size()});
  return touches;
}

StringRef plan::getMemory(Value buffer) {
  if (auto borrow = buffer.getDefiningOp<BorrowOp>())
    return getMemory(borrow.getLender());
  if (auto alloc = buffer.getDefiningOp<AllocOp>())
    return alloc.getMemory().value_or(kDevice);
  if (auto slot = buffer.getDefiningOp<SlotOp>())
    return slot.getMemory().value_or(kDevice);
  StringAttr stated = getStated(buffer, coll::kMemoryAttr);
  return stated ? stated.strref() : StringRef(kDevice);
}

coll::StageAttr plan::getStage(func::FuncOp plan) {
  return plan->getAttrOfType<coll::StageAttr>(coll::kStageAttr);
}

bool plan::isAbsent(DictionaryAttr port, func::FuncOp plan) {
  Attribute stage = port ? port.get(coll::kStageAttr) : Attribute();
  return stage && getStage(plan) && stage != getStage(plan);
}

DenseSet<StringAttr> plan::findHostKernels(ModuleOp module) {
  DenseSet<StringAttr> names;
  for (auto launch : graph::getFunction(module).getOps<LaunchOp>())
    if (launch.getHost())
      names.insert(launch.getKernelAttr().getAttr());
  return names;
}

StringAttr plan::getStated(Value buffer, StringRef name) {
  auto plan = cast<func::FuncOp>(buffer.getParentBlock()->getParentOp());
  if (auto argument = dyn_cast<BlockArgument>(buffer))
    return plan.getArgAttrOfType<StringAttr>(argument.getArgNumber(), name);
  for (OpOperand &use : buffer.getUses())
    if (isa<func::ReturnOp>(use.getOwner()))
      return plan.getResultAttrOfType<StringAttr>(use.getOperandNumber(), name);
  return {};
}

std::string plan::getDtype(Value buffer) {
  if (StringAttr stated = getStated(buffer, graph::kDtypeAttr))
    return stated.str();
  return getDtype(graph::getElement(buffer));
}

std::string plan::getDtype(Type element) {
  if (element.isInteger(1))
    return "bool";
  StringRef kind = element.isBF16()    ? "bfloat"
                   : element.isFloat() ? "float"
                                       : "int";
  return (kind + Twine(element.getIntOrFloatBitWidth())).str();
}

bool plan::speaks(ModuleOp kernel) {
  return kernel
      .walk([](Operation *op) {
        return isa<tile::PrintOp, tile::AssertOp>(op) ? WalkResult::interrupt()
                                                      : WalkResult::advance();
      })
      .wasInterrupted();
}
