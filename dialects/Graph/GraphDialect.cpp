//===- GraphDialect.cpp - The graph dialect, its type and attributes ------===//

#include "Graph/Graph.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle::graph;
namespace graph = heddle::graph;

#include "Graph/dialects.cpp.inc"
#include "Graph/enums.cpp.inc"
#include "Graph/interfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "Graph/attrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "Graph/types.cpp.inc"

void GraphDialect::initialize() {
  addAttributes<SizesAttr>();
  addTypes<TensorType>();
  addOperations<
#define GET_OP_LIST
#include "Graph/ops.cpp.inc"
      >();
}

Type graph::TensorType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseLess())
    return {};
  Sizes shape;
  Type element;
  OptionalParseResult parsed;
  while (!(parsed = parser.parseOptionalType(element)).has_value())
    if (Size::parse(parser, shape.emplace_back()) || parser.parseKeyword("x"))
      return {};
  if (*parsed || parser.parseGreater())
    return {};
  return parser.getChecked<TensorType>(loc, parser.getContext(), shape,
                                       element);
}

void graph::TensorType::print(AsmPrinter &printer) const {
  printer << "<";
  for (const Size &extent : getShape())
    printer.getStream() << extent << " x ";
  printer << getElementType() << ">";
}

LogicalResult
graph::TensorType::verify(function_ref<InFlightDiagnostic()> emitError,
                          Sizes shape, Type element) {
  if (shape.size() > kMaxRank)
    return emitError() << "a tensor has at most " << kMaxRank << " dimensions";
  size_t terms = 1;
  for (const Size &extent : shape) {
    if (extent.count(Size::Atom::Coordinate) ||
        extent.getConstant().value_or(0) < 0)
      return emitError() << extent.str() << " cannot be an extent";
    if ((terms *= std::max<size_t>(extent.getTerms().size(), 1)) > 4096)
      return emitError() << "the product of the extents has over 4096 terms";
  }
  if (!tile::isScalar(element))
    return emitError() << "a tensor cannot hold " << element;
  return success();
}

Attribute SizesAttr::parse(AsmParser &parser, Type) {
  Sizes values;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return Size::parse(parser, values.emplace_back());
      }))
    return {};
  return get(parser.getContext(), values);
}

void SizesAttr::print(AsmPrinter &printer) const {
  printer << "[";
  llvm::interleaveComma(getValues(), printer.getStream());
  printer << "]";
}

//===----------------------------------------------------------------------===//
// Attributes of the module and the function
//===----------------------------------------------------------------------===//

static std::optional<int64_t> getInteger(Attribute value) {
  auto integer = dyn_cast_or_null<IntegerAttr>(value);
  return integer ? integer.getValue().trySExtValue() : std::nullopt;
}

static LogicalResult refuse(Operation *op, NamedAttribute attr,
                            const Twine &reason) {
  return emitError(op->getLoc()) << attr.getName() << " " << reason;
}

LogicalResult GraphDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attr) {
  if (attr.getName() == kVersionAttr && isa<ModuleOp>(op)) {
    if (getInteger(attr.getValue()) == kFormatVersion)
      return success();
    return emitError(op->getLoc())
           << "this graph has version " << attr.getValue()
           << ", but this release reads version " << kFormatVersion;
  }
  if (attr.getName() == kConditionsAttr || attr.getName() == kReasonsAttr) {
    auto conditions = op->getAttrOfType<SizesAttr>(kConditionsAttr);
    auto reasons = op->getAttrOfType<ArrayAttr>(kReasonsAttr);
    if (!conditions || !reasons ||
        conditions.getValues().size() != reasons.size() ||
        !llvm::all_of(reasons, llvm::IsaPred<StringAttr>) ||
        llvm::any_of(conditions.getValues(), [](const Size &size) {
          return size.count(Size::Atom::Coordinate);
        }))
      return refuse(op, attr, "needs a size and a reason for each condition");
    return success();
  }
  if (attr.getName() != kSymbolsAttr || !isa<func::FuncOp>(op))
    return refuse(op, attr, "does not belong here");
  auto values = dyn_cast<DenseI64ArrayAttr>(attr.getValue());
  if (!values || llvm::any_of(values.asArrayRef(),
                              [](int64_t value) { return value < 0; }))
    return refuse(op, attr, "must be an array of i64, none of them negative");
  return success();
}

/// Checks what arguments and results may both carry.
static LogicalResult verifyPortAttribute(Operation *op, Type type,
                                         NamedAttribute attr) {
  if (attr.getName() == kNameAttr || attr.getName() == kDtypeAttr)
    return isa<StringAttr>(attr.getValue())
               ? success()
               : refuse(op, attr, "must be a string");
  if (attr.getName() != kStridesAttr)
    return refuse(op, attr, "does not belong here");
  auto tensor = dyn_cast<graph::TensorType>(type);
  auto strides = dyn_cast<SizesAttr>(attr.getValue());
  if (!tensor || !strides || strides.getValues().size() != tensor.getRank() ||
      llvm::any_of(strides.getValues(), [](const Size &stride) {
        return stride.count(Size::Atom::Coordinate);
      }))
    return refuse(op, attr, "must be a size for each dimension");
  return success();
}

LogicalResult GraphDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                     unsigned index,
                                                     NamedAttribute attr) {
  auto function = cast<FunctionOpInterface>(op);
  Type type = function.getArgumentTypes()[index];
  auto tensor = dyn_cast<TensorType>(type);
  if (attr.getName() == kUnalignedAttr || attr.getName() == kConstantAttr ||
      attr.getName() == kDonatedAttr)
    return success();
  if (attr.getName() == kScalarAttr) {
    Type element =
        tensor && !tensor.getRank() ? tensor.getElementType() : Type();
    if (element &&
        (element.isF64() || element.isInteger(64) || element.isInteger(1)))
      return success();
    return refuse(op, attr, "needs an i64, f64 or i1 of rank 0");
  }
  if (attr.getName() == kSymbolAttr) {
    if (getInteger(attr.getValue()) >= 0 && tensor &&
        tensor.getElementType().isInteger(64) &&
        function.getArgAttr(index, kScalarAttr))
      return success();
    return refuse(op, attr, "must be a symbol's index, on a scalar i64");
  }
  return verifyPortAttribute(op, type, attr);
}

LogicalResult GraphDialect::verifyRegionResultAttribute(Operation *op, unsigned,
                                                        unsigned index,
                                                        NamedAttribute attr) {
  auto function = cast<FunctionOpInterface>(op);
  Type type = function.getResultTypes()[index];
  if (attr.getName() != kUpdatesAttr)
    return verifyPortAttribute(op, type, attr);
  int64_t argument = getInteger(attr.getValue()).value_or(-1);
  if (argument < 0 || argument >= function.getNumArguments() ||
      function.getArgumentTypes()[argument] != type ||
      function.getArgAttr(argument, kScalarAttr))
    return refuse(op, attr, "must name a tensor argument of the result's type");
  return success();
}

func::FuncOp graph::getFunction(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  return functions.empty() ? func::FuncOp() : *functions.begin();
}

ArrayRef<int64_t> graph::getTypicalValues(func::FuncOp function) {
  auto values = function->getAttrOfType<DenseI64ArrayAttr>(kSymbolsAttr);
  return values ? values.asArrayRef() : ArrayRef<int64_t>();
}

static Sizes getStrides(Type type, Attribute stated) {
  if (stated)
    return Sizes(cast<SizesAttr>(stated).getValues());
  return getRowMajorStrides(cast<graph::TensorType>(type).getShape());
}

Sizes graph::getArgumentStrides(func::FuncOp function, unsigned index) {
  return getStrides(function.getArgumentTypes()[index],
                    function.getArgAttr(index, kStridesAttr));
}

Sizes graph::getResultStrides(func::FuncOp function, unsigned index) {
  if (BlockArgument updated = getUpdated(function, index))
    return getArgumentStrides(function, updated.getArgNumber());
  return getStrides(function.getResultTypes()[index],
                    function.getResultAttr(index, kStridesAttr));
}

BlockArgument graph::getUpdated(func::FuncOp function, unsigned result) {
  std::optional<int64_t> index =
      getInteger(function.getResultAttr(result, kUpdatesAttr));
  return index ? function.getArgument(*index) : BlockArgument();
}

bool graph::isScalarArgument(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : func::FuncOp();
  return function && function.getArgAttr(argument.getArgNumber(), kScalarAttr);
}

SmallVector<unsigned> graph::getBoundSymbols(BlockArgument argument) {
  auto function = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  unsigned index = argument.getArgNumber();
  if (auto symbol = getInteger(function.getArgAttr(index, kSymbolAttr)))
    return {static_cast<unsigned>(*symbol)};
  Sizes sizes = getArgumentStrides(function, index);
  llvm::append_range(sizes, getShape(argument));
  SmallVector<unsigned> symbols;
  for (const Size &size : sizes)
    if (unsigned count = size.count(Size::Atom::Symbol);
        count && size == Size::symbol(count - 1))
      symbols.push_back(count - 1);
  return symbols;
}
