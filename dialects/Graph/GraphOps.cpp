//===- GraphOps.cpp - What the rules leave to check -----------------------===//

#include "Graph/Graph.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::graph;

#define GET_OP_CLASSES
#include "Graph/ops.cpp.inc"

static LogicalResult verifyElement(Operation *op, Value source) {
  if (getElement(source) != getElement(op->getResult(0)))
    return op->emitOpError("must keep the element type");
  return success();
}

/// Checks for `count` linear functions of `rank` coordinates.
static LogicalResult verifySizes(Operation *op, ArrayRef<Size> sizes,
                                 size_t count, unsigned rank) {
  if (sizes.size() != count)
    return op->emitOpError()
           << "needs " << count << " sizes, not " << sizes.size();
  for (const Size &size : sizes)
    if (size.count(Size::Atom::Coordinate) > rank ||
        !size.isLinearInCoordinates())
      return op->emitOpError() << "needs a linear function of " << rank
                               << " coordinates in place of " << size.str();
  return success();
}

static LogicalResult verifyIndices(Operation *op, Value indexed,
                                   ValueRange indices) {
  if (indices.size() != getType(indexed).getRank() ||
      !llvm::all_of(
          indices, [](Value index) { return getElement(index).isInteger(64); }))
    return op->emitOpError("needs an i64 index for each dimension");
  return success();
}

static LogicalResult verifyCombiner(Operation *op, Combiner kind,
                                    Type element) {
  if (element.isInteger(1) && kind != Combiner::Set)
    return op->emitOpError("cannot combine i1; extend it first");
  if ((kind == Combiner::UMax || kind == Combiner::UMin) &&
      !element.isInteger())
    return op->emitOpError("takes umax and umin of integers only");
  return success();
}

static bool risesBelow(ArrayRef<int32_t> values, size_t limit) {
  return std::ranges::adjacent_find(values, std::greater_equal()) ==
             values.end() &&
         llvm::all_of(values, [&](size_t value) { return value < limit; });
}

static LogicalResult verifyRegion(Operation *op, TypeRange takes,
                                  TypeRange gives) {
  Block &body = op->getRegion(0).front();
  if (body.getArgumentTypes() != takes)
    return op->emitOpError() << "needs a region that takes (" << takes << ")";
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      body.back().getOperandTypes() != gives)
    return op->emitOpError() << "needs a region that yields (" << gives << ")";
  return success();
}

LogicalResult IndexOp::verify() {
  if (!getElement(getResult()).isInteger(64))
    return emitOpError("must give i64");
  return verifySizes(*this, getValue(), 1, getType().getRank());
}

LogicalResult MapOp::verify() {
  return ::verifyRegion(*this, llvm::map_to_vector(getInputs(), getElement),
                        getElement(getResult()));
}

LogicalResult ReduceOp::verify() {
  Type element = getElement(getSource());
  if (!risesBelow(getDims(), getSource().getType().getRank()))
    return emitOpError("needs rising dimensions of its source");
  if (getKind() == Combiner::Set)
    return emitOpError("cannot reduce by set");
  if (tile::isHalf(element))
    return emitOpError("cannot combine 16-bit floats; extend them first");
  return failure(failed(verifyCombiner(*this, getKind(), element)) ||
                 failed(verifyElement(*this, getSource())));
}

LogicalResult ContractOp::verify() {
  Type element = getElement(getLhs()), sum = element;
  if (tile::isHalf(element))
    sum = Float32Type::get(getContext());
  else if (element.isInteger(8))
    sum = IntegerType::get(getContext(), 32);
  if (getType().getRank() < 2)
    return emitOpError("needs matrices");
  if (getElement(getRhs()) != element || sum.getIntOrFloatBitWidth() < 32 ||
      getElement(getResult()) != sum)
    return emitOpError() << "cannot multiply " << element << " by "
                         << getElement(getRhs()) << " into "
                         << getElement(getResult());
  return success();
}

LogicalResult GatherOp::verify() {
  return failure(failed(verifyIndices(*this, getSource(), getIndices())) ||
                 failed(verifyElement(*this, getSource())));
}

LogicalResult ScatterOp::verify() {
  return failure(
      failed(verifyIndices(*this, getInto(), getIndices())) ||
      failed(verifyElement(*this, getValues())) ||
      failed(verifyCombiner(*this, getKind(), getElement(getInto()))));
}

LogicalResult CallOp::verify() {
  if (!risesBelow(getWrites(), getInputs().size()) ||
      getWrites().size() != getNumResults())
    return emitOpError(
        "needs a result for each operand that it writes, in order");
  for (auto [operand, result] : llvm::zip(getWrites(), getResults()))
    if (getInputs()[operand].getType() != result.getType())
      return emitOpError() << "must give the type of operand " << operand;
  for (size_t operand : getParameters())
    if (operand >= getInputs().size())
      return emitOpError("passes an operand that it lacks");
  return verifySizes(*this, getGrid(), 3, 0);
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto module =
      symbols.lookupNearestSymbolFrom<ModuleOp>(*this, getKernelAttr());
  func::FuncOp kernel = module ? getFunction(module) : func::FuncOp();
  if (!kernel || kernel.getNumArguments() != getParameters().size())
    return emitOpError() << "needs a module " << getKernelAttr()
                         << " with a kernel of " << getParameters().size()
                         << " parameters";
  for (auto [type, operand] :
       llvm::zip(kernel.getArgumentTypes(), getParameters())) {
    auto given = graph::getType(getInputs()[operand]);
    Type element = given.getElementType();
    auto view = dyn_cast<tile::ViewType>(type);
    if (view)
      element = tile::getStoredType(element);
    if (given.getRank() != (view ? view.getRank() : 0) ||
        element != (view ? view.getElementType() : type) ||
        (!view && llvm::is_contained(getWrites(), operand)))
      return emitOpError() << "passes " << given << " for " << type;
  }
  return success();
}

void CallOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getSpeaks())
    effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult ViewOp::verify() {
  return failure(
      failed(verifySizes(*this, getIndices(), getSource().getType().getRank(),
                         getType().getRank())) ||
      failed(verifyElement(*this, getSource())));
}

LogicalResult ReshapeOp::verify() {
  Size from = getSource().getType().getNumElements(),
       to = getType().getNumElements();
  if (from.getConstant() && to.getConstant() && from != to)
    return emitOpError() << "turns " << from.str() << " elements into "
                         << to.str();
  return verifyElement(*this, getSource());
}

LogicalResult PadOp::verify() {
  if (getSource().getType().getRank() != getType().getRank())
    return emitOpError("must keep the rank");
  return failure(failed(verifySizes(*this, getLow(), getType().getRank(), 0)) ||
                 failed(verifyElement(*this, getSource())));
}

LogicalResult GradientOp::verify() {
  if (getOutputs().getTypes() != getCotangents().getTypes() ||
      getVariables().getTypes() != getResultTypes())
    return emitOpError(
        "needs cotangents like its outputs, and results like its variables");
  if (!llvm::all_of(getOperands(), [](Value tensor) {
        return isa<FloatType>(getElement(tensor));
      }))
    return emitOpError("takes floats only");
  return success();
}

LogicalResult CustomOp::verifyRegions() {
  if (getOutputs().getTypes() != getResultTypes())
    return emitOpError("must give the types of its outputs");
  return ::verifyRegion(*this, getResultTypes(), getInputs().getTypes());
}

LogicalResult RecomputeOp::verifyRegions() {
  return ::verifyRegion(*this, {}, getResultTypes());
}
