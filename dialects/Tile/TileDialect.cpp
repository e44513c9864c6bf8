//===- TileDialect.cpp - The tile dialect, its types and attributes -------===//

#include "Tile/Tile.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle::tile;

#include "Tile/dialects.cpp.inc"
#include "Tile/enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "Tile/attrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "Tile/types.cpp.inc"

constexpr int64_t kMaxTileRank = 8;
constexpr int64_t kMaxTileElements = 1 << 20;
constexpr unsigned kMaxViewRank = 64;
constexpr int64_t kMaxWarps = 32;
constexpr int64_t kMaxStages = 64;

void TileDialect::initialize() {
  addAttributes<FactsAttr>();
  addTypes<ViewType, Nf4Type>();
  addOperations<
#define GET_OP_LIST
#include "Tile/ops.cpp.inc"
      >();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

bool heddle::tile::isScalar(Type type) {
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type) ||
         (type.isSignlessInteger() &&
          llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                             type.getIntOrFloatBitWidth()));
}

Type heddle::tile::getStoredType(Type element) {
  return element.isInteger(1) ? IntegerType::get(element.getContext(), 8)
                              : element;
}

bool heddle::tile::hasTileShape(Type type) {
  int64_t elements = 1;
  for (int64_t extent : getShape(type))
    if (extent < 1 || extent > kMaxTileElements ||
        (elements *= extent) > kMaxTileElements)
      return false;
  return !getShape(type).empty() && getShape(type).size() <= kMaxTileRank;
}

unsigned heddle::tile::getLastLongDim(ArrayRef<int64_t> shape) {
  while (shape.size() > 1 && shape.back() == 1)
    shape = shape.drop_back();
  return shape.size() - 1;
}

ArrayRef<int64_t> heddle::tile::getShape(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getShape() : ArrayRef<int64_t>();
}

Type heddle::tile::withElement(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

RankedTensorType heddle::tile::withExtent(Type type, unsigned dim,
                                          int64_t extent) {
  SmallVector<int64_t> shape(getShape(type));
  shape[dim] = extent;
  return RankedTensorType::get(shape, getElementTypeOrSelf(type));
}

unsigned heddle::tile::getElementBytes(Type type) {
  return llvm::divideCeil(getElementTypeOrSelf(type).getIntOrFloatBitWidth(),
                          8);
}

bool heddle::tile::isFloatFormat(Type type) {
  return isa<Nf4Type>(type) ||
         (type.isFloat() && type.getIntOrFloatBitWidth() <= 8);
}

bool heddle::tile::isFormat(Type type) {
  auto integer = dyn_cast<IntegerType>(type);
  return integer ? !integer.isSignless() && integer.getWidth() >= 1 &&
                       integer.getWidth() <= 8
                 : isFloatFormat(type);
}

//===----------------------------------------------------------------------===//
// ViewType
//===----------------------------------------------------------------------===//

Type ViewType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type element;
  if (parser.parseLess() || parser.parseDimensionList(shape) ||
      parser.parseType(element) || parser.parseGreater())
    return {};
  if (!llvm::all_of(shape, ShapedType::isDynamic)) {
    parser.emitError(loc, "the extents of a view are dynamic: write '?'");
    return {};
  }
  return parser.getChecked<ViewType>(
      loc, parser.getContext(), static_cast<unsigned>(shape.size()), element);
}

void ViewType::print(AsmPrinter &printer) const {
  printer << '<';
  for (unsigned dim = 0; dim < getRank(); ++dim)
    printer << "?x";
  printer << getElementType() << '>';
}

LogicalResult ViewType::verify(function_ref<InFlightDiagnostic()> emitError,
                               unsigned rank, Type element) {
  if (rank > kMaxViewRank)
    return emitError() << "a view has at most " << kMaxViewRank
                       << " dimensions";
  if (!isScalar(element) || element.isInteger(1))
    return emitError() << "a view cannot hold " << element;
  return success();
}

//===----------------------------------------------------------------------===//
// Attributes on a kernel
//===----------------------------------------------------------------------===//

LogicalResult TileDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attr) {
  auto integer = dyn_cast<IntegerAttr>(attr.getValue());
  int64_t value = integer ? integer.getValue().trySExtValue().value_or(0) : 0;
  auto fail = [&] { return emitError(op->getLoc()); };
  if (!integer &&
      llvm::is_contained({kWarpsAttr, kStagesAttr}, attr.getName().strref()))
    return fail() << attr.getName() << " must be an integer, not "
                  << attr.getValue();
  if (attr.getName() == kVersionAttr) {
    if (value != kFormatVersion)
      return fail() << "this release reads tile format " << kFormatVersion
                    << ", not " << attr.getValue();
  } else if (attr.getName() == kWarpsAttr) {
    if (!llvm::isPowerOf2_64(value) || value < 1 || value > kMaxWarps)
      return fail() << "warps must be 1, 2, 4, 8, 16 or 32, not " << value;
  } else if (attr.getName() == kStagesAttr) {
    if (value < 1 || value > kMaxStages)
      return fail() << "stages must be from 1 to " << kMaxStages << ", not "
                    << value;
  } else if (attr.getName() == kPersistentAttr) {
    if (!isa<BoolAttr>(attr.getValue()))
      return fail() << "persistent must be true or false";
  } else if (attr.getName() == kRequireAttr) {
    auto names = dyn_cast<ArrayAttr>(attr.getValue());
    if (!names || !llvm::all_of(names, llvm::IsaPred<StringAttr>))
      return fail() << "require must be a list of strings";
  } else if (attr.getName() != kExactAttr) {
    return fail() << "unknown attribute " << attr.getName();
  }
  return success();
}

LogicalResult TileDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned index,
                                                    NamedAttribute attr) {
  auto fail = [&] { return op->emitError() << "argument " << index << ": "; };
  if (attr.getName() == kNameAttr && isa<StringAttr>(attr.getValue()))
    return success();
  auto facts = dyn_cast<FactsAttr>(attr.getValue());
  auto view = dyn_cast<ViewType>(
      cast<FunctionOpInterface>(op).getArgumentTypes()[index]);
  if (attr.getName() != kFactsAttr || !facts || !view)
    return fail() << "expected a string as 'tile.name', or #tile.facts as the "
                     "'tile.facts' of a view";
  if (facts.getUnitDim() < -1 ||
      facts.getUnitDim() >= static_cast<int>(view.getRank()))
    return fail() << "unit_dim is not a dimension of the view";
  if (facts.getMappable() && (!facts.getAligned() || view.getRank() > 5))
    return fail() << "a mappable view is aligned and has at most 5 dimensions";
  return success();
}
