//===- VerifyGraph.cpp - Check a graph as a whole -------------------------===//

#include "Bounds.h"

#include "Coll/Coll.h"
#include "heddle/Analysis/Buffers.h"
#include "heddle/Analysis/Views.h"
#include "heddle/Transforms/Graph/Passes.h"
#include "heddle/Transforms/TileRules.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace heddle {
#define GEN_PASS_DEF_VERIFYGRAPHPASS
#include "heddle/Transforms/Graph/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::graph {

template <typename Range>
static LogicalResult verifyAttributes(Location loc, Range attributes) {
  // The other attributes of `coll` are those that passes add.
  constexpr StringLiteral kPlacing[] = {coll::kMeshAttr, coll::kPlacementAttr,
                                        coll::kStageAttr, coll::kMemoryAttr,
                                        coll::kBlockingAttr};
  for (NamedAttribute attr : attributes)
    if (!attr.getName().strref().starts_with("graph.") &&
        !llvm::is_contained(kPlacing, attr.getName().strref()))
      return emitError(loc) << "the attribute " << attr.getName()
                            << " is not part of graph IR";
  return success();
}

static LogicalResult verifyScalarOp(Operation *op) {
  if (isa<YieldOp>(op))
    return success();
  if (failed(verifyTileOp(op)))
    return failure();
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    if (!getConstantIntValue(loop.getLowerBound()) ||
        !getConstantIntValue(loop.getUpperBound()) ||
        getConstantIntValue(loop.getStep()) <= 0)
      return op->emitOpError(
          "in a map needs constant bounds and a positive, constant step");
  } else if (!op->hasTrait<OpTrait::Elementwise>() &&
             !isa<arith::ConstantOp, scf::YieldOp>(op)) {
    return op->emitOpError("is not element-wise, so a map cannot hold it");
  }
  if (!llvm::all_of(op->getResultTypes(),
                    llvm::IsaPred<IntegerType, FloatType>))
    return op->emitOpError("in a map must give scalars");
  return success();
}

/// Whether some stride fails to step over all that the smaller ones reach.
static bool mayOverlap(ArrayRef<Size> shape, ArrayRef<Size> strides,
                       ArrayRef<int64_t> symbols) {
  SmallVector<std::pair<uint64_t, uint64_t>> dims;
  for (auto [extent, stride] : llvm::zip(shape, strides)) {
    int64_t count = extent.evaluate(symbols);
    if (count == 0)
      return false;
    if (count > 1)
      dims.emplace_back(std::abs(stride.evaluate(symbols)), count - 1);
  }
  llvm::sort(dims);
  uint64_t reach = 0;
  for (auto [stride, steps] : dims) {
    if (stride <= reach)
      return true;
    reach = llvm::SaturatingMultiplyAdd(stride, steps, reach);
  }
  return false;
}

namespace {
class Verifier {
public:
  explicit Verifier(func::FuncOp function)
      : function(function), typical(getTypicalValues(function)) {}

  LogicalResult verifyArguments();
  LogicalResult verifyResults();
  LogicalResult verifyOp(Operation *op);

private:
  LogicalResult verifySymbols(Location loc, ArrayRef<Size> sizes);
  LogicalResult verifyMagnitudes(Location loc, ArrayRef<Size> sizes);
  LogicalResult verifyType(Location loc, Type type);
  LogicalResult verifyView(ViewOp view);
  LogicalResult verifyReshape(ReshapeOp reshape);
  LogicalResult verifyCall(CallOp call);

  func::FuncOp function;
  ArrayRef<int64_t> typical;
  DenseSet<Type> goodTypes;
  SymbolTableCollection symbols;
  /// The parameters that each kernel writes through.
  DenseMap<Attribute, SetVector<unsigned>> written;
};
} // namespace

LogicalResult Verifier::verifySymbols(Location loc, ArrayRef<Size> sizes) {
  for (const Size &size : sizes)
    if (unsigned count = size.count(Size::Atom::Symbol); count > typical.size())
      return emitError(loc)
             << kSymbolsAttr << " has no typical value for s" << count - 1;
  return success();
}

LogicalResult Verifier::verifyMagnitudes(Location loc, ArrayRef<Size> sizes) {
  if (failed(verifySymbols(loc, sizes)))
    return failure();
  for (const Size &size : sizes) {
    std::optional<int64_t> value = evaluateExactly(size, typical);
    if (!value || *value > kMaxMagnitude || *value < -kMaxMagnitude)
      return emitError(loc) << "the size " << size.str() << " is beyond 2^56";
  }
  return success();
}

LogicalResult Verifier::verifyType(Location loc, Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  if (!tensor)
    return emitError(loc) << "a graph holds only !graph.tensor, not " << type;
  if (!goodTypes.insert(type).second)
    return success();
  if (failed(verifyMagnitudes(loc, tensor.getShape())))
    return failure();
  // An empty tensor has strides too.
  int64_t count = 1;
  for (const Size &extent : tensor.getShape()) {
    int64_t value = extent.evaluate(typical);
    if (value < 0)
      return emitError(loc) << "the extent " << extent.str() << " is " << value
                            << " at the typical values";
    if (llvm::MulOverflow(count, std::max<int64_t>(value, 1), count) ||
        count > kMaxMagnitude)
      return emitError(loc) << type << " has more than 2^56 elements";
  }
  return success();
}

LogicalResult Verifier::verifyArguments() {
  Location loc = function.getLoc();
  llvm::BitVector bound(typical.size());
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    if (failed(verifyType(loc, type)) ||
        failed(verifyAttributes(
            loc, function_interface_impl::getArgAttrs(function, index))))
      return failure();
    Sizes sizes = getArgumentStrides(function, index);
    llvm::append_range(sizes, cast<TensorType>(type).getShape());
    if (auto symbol =
            function.getArgAttrOfType<IntegerAttr>(index, kSymbolAttr);
        symbol && symbol.getValue().uge(typical.size()))
      return emitError(loc) << kSymbolsAttr << " has no typical value for "
                            << "the symbol of argument " << index;
    if (failed(verifyMagnitudes(loc, sizes)))
      return failure();
    for (unsigned symbol : getBoundSymbols(function.getArgument(index)))
      bound.set(symbol);
  }
  if (auto conditions = function->getAttrOfType<SizesAttr>(kConditionsAttr);
      conditions && failed(verifySymbols(loc, conditions.getValues())))
    return failure();
  function.walk([&](coll::SplitOp split) {
    for (const Size &extent : getShape(split))
      if (unsigned count = extent.count(Size::Atom::Symbol);
          count && count <= bound.size())
        bound.set(count - 1);
  });
  if (!bound.all())
    return emitError(loc) << "s" << bound.find_first_unset()
                          << " is not, alone, an extent, a stride or the value "
                             "of any argument";
  return success();
}

LogicalResult Verifier::verifyResults() {
  Location loc = function.getLoc();
  DenseSet<Value> updated;
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    if (failed(verifyType(loc, type)) ||
        failed(verifyAttributes(
            loc, function_interface_impl::getResultAttrs(function, index))))
      return failure();
    ArrayRef<Size> shape = cast<TensorType>(type).getShape();
    Sizes strides = getResultStrides(function, index);
    if (failed(verifyMagnitudes(loc, strides)))
      return failure();
    BlockArgument argument = getUpdated(function, index);
    if (!argument) {
      if (!isDense(shape, strides))
        return emitError(loc) << "the strides of result " << index
                              << " are not dense in any order";
      continue;
    }
    if (!updated.insert(argument).second)
      return emitError(loc)
             << "argument " << argument.getArgNumber() << " is updated twice";
    if (mayOverlap(shape, strides, typical))
      return emitError(loc) << "argument " << argument.getArgNumber()
                            << " is updated, but its strides may make its "
                               "elements share memory";
  }
  return success();
}

LogicalResult Verifier::verifyView(ViewOp view) {
  if (failed(verifySymbols(view.getLoc(), view.getIndices())))
    return failure();
  for (auto [index, extent] :
       llvm::zip(view.getIndices(), getShape(view.getSource())))
    if (!isInside(index, getShape(view), extent, typical))
      return view.emitOpError()
             << "reads at " << index.str() << ", which leaves an extent of "
             << extent.str();
  return success();
}

LogicalResult Verifier::verifyReshape(ReshapeOp reshape) {
  int64_t from = countElements(reshape.getSource(), typical),
          to = countElements(reshape, typical);
  if (from != to)
    return reshape.emitOpError() << "turns " << from << " elements into " << to
                                 << " at the typical values";
  return success();
}

LogicalResult Verifier::verifyCall(CallOp call) {
  if (failed(verifyMagnitudes(call.getLoc(), call.getGrid())))
    return failure();
  for (const Size &extent : call.getGrid())
    if (extent.evaluate(typical) < 0)
      return call.emitOpError()
             << "has the negative " << extent.str() << " in its grid";
  auto [entry, isNew] = written.try_emplace(call.getKernelAttr());
  SetVector<unsigned> &parameters = entry->second;
  if (isNew)
    symbols.lookupNearestSymbolFrom(call, call.getKernelAttr())
        ->walk([&](Operation *op) {
          if (writesView(op))
            parameters.insert(getRoot(getAccessedView(op)).getArgNumber());
        });
  for (unsigned parameter : parameters)
    if (!llvm::is_contained(call.getWrites(), call.getParameters()[parameter]))
      return call.emitOpError()
             << "does not list operand " << call.getParameters()[parameter]
             << ", which the kernel writes";
  return success();
}

LogicalResult Verifier::verifyOp(Operation *op) {
  Location loc = op->getLoc();
  if (op->getParentOfType<MapOp>())
    return verifyScalarOp(op);
  if (!isa_and_present<GraphDialect, coll::CollDialect>(op->getDialect()) &&
      !isa<func::ReturnOp>(op))
    return op->emitOpError("is not part of graph IR");
  if (failed(verifyAttributes(loc, op->getDiscardableAttrs())))
    return failure();
  for (Type type : op->getResultTypes())
    if (!isa<coll::StartOpInterface>(op) && failed(verifyType(loc, type)))
      return failure();
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](IndexOp index) { return verifySymbols(loc, index.getValue()); })
      .Case([&](PadOp pad) { return verifyMagnitudes(loc, pad.getLow()); })
      .Case([&](ViewOp view) { return verifyView(view); })
      .Case([&](ReshapeOp reshape) { return verifyReshape(reshape); })
      .Case([&](CallOp call) { return verifyCall(call); })
      .Default(success());
}

static LogicalResult verifyGraph(ModuleOp module) {
  if (!module->hasAttr(kVersionAttr))
    return emitError(module.getLoc())
           << "the module needs 'attributes {" << kVersionAttr << " = "
           << kFormatVersion << "}'";
  func::FuncOp function = getFunction(module);
  if (!function || !function.getBody().hasOneBlock())
    return emitError(module.getLoc(), "a graph needs a func.func of one block");
  for (Operation &op : module.getOps()) {
    if (&op == function)
      continue;
    auto kernel = dyn_cast<ModuleOp>(op);
    if (!kernel || !kernel.getSymName())
      return emitError(op.getLoc(), "beside its function, a graph holds only "
                                    "the named modules of kernels");
    if (failed(verifyKernel(kernel)))
      return failure();
  }
  Verifier verifier(function);
  if (failed(
          verifyAttributes(module.getLoc(), module->getDiscardableAttrs())) ||
      failed(verifyAttributes(function.getLoc(),
                              function->getDiscardableAttrs())) ||
      failed(verifier.verifyArguments()) || failed(verifier.verifyResults()))
    return failure();
  return failure(function.getBody()
                     .walk<WalkOrder::PreOrder>([&](Operation *op) {
                       return WalkResult(verifier.verifyOp(op));
                     })
                     .wasInterrupted());
}

namespace {
struct VerifyGraph : heddle::impl::VerifyGraphPassBase<VerifyGraph> {
  void runOnOperation() override {
    if (failed(verifyGraph(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace

} // namespace heddle::graph
