//===- CollDialect.cpp - The coll dialect, and a function's attributes ----===//

#include "Coll/Coll.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::coll;

#include "Coll/dialects.cpp.inc"
#include "Coll/interfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "Coll/attrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "Coll/types.cpp.inc"

void CollDialect::initialize() {
  addAttributes<MeshAttr, PlacementAttr, StageAttr>();
  addTypes<PendingType>();
  addOperations<
#define GET_OP_LIST
#include "Coll/ops.cpp.inc"
      >();
}

MeshAttr coll::getMesh(Operation *op) {
  Operation *function =
      isa<func::FuncOp>(op) ? op : op->getParentOfType<func::FuncOp>();
  return function ? function->getAttrOfType<MeshAttr>(kMeshAttr) : MeshAttr();
}

std::optional<unsigned> coll::getFirstCoordinate(func::FuncOp function) {
  if (auto first = function->getAttrOfType<IntegerAttr>(kCoordinatesAttr))
    return first.getValue().getLimitedValue(UINT_MAX);
  return std::nullopt;
}

static LogicalResult refuse(Operation *op, NamedAttribute attr,
                            const Twine &reason) {
  return emitError(op->getLoc()) << attr.getName() << " " << reason;
}

LogicalResult CollDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attr) {
  auto function = dyn_cast<func::FuncOp>(op);
  StringRef name = attr.getName();
  MeshAttr mesh = getMesh(op);
  if (function && name == kMeshAttr)
    return mesh ? success() : refuse(op, attr, "must be a #coll.mesh");
  auto chunk = dyn_cast<DenseI32ArrayAttr>(attr.getValue());
  if ((function && name == kBlockingAttr) ||
      (name == kMemoryAttr && isa<StringAttr>(attr.getValue())) ||
      (name == kChunkAttr && chunk && chunk.size() == 2))
    return success();
  if (!mesh)
    return refuse(op, attr, "needs a function with a mesh");
  if (function && name == kCoordinatesAttr) {
    std::optional<unsigned> first = getFirstCoordinate(function);
    if (first && *first + mesh.getAxes().size() ==
                     graph::getTypicalValues(function).size())
      return success();
    return refuse(op, attr, "must leave a symbol for each axis of the mesh");
  }
  bool isKnown = name == kStageAttr
                     ? isa<StageAttr>(attr.getValue())
                     : !function && isa<PlacementAttr>(attr.getValue()) &&
                           (name == kPlacementAttr || name == kFactorsAttr);
  return isKnown ? success() : refuse(op, attr, "does not belong here");
}

/// Checks an attribute of an argument or a result, which has all of `attrs`.
static LogicalResult verifyPortAttribute(Operation *op, Type type,
                                         DictionaryAttr attrs,
                                         NamedAttribute attr) {
  StringRef name = attr.getName();
  auto tensor = dyn_cast<graph::TensorType>(type);
  if (!tensor || attrs.contains(graph::kScalarAttr))
    return refuse(op, attr, "needs a tensor");
  if (name == kMemoryAttr) {
    auto memory = dyn_cast<StringAttr>(attr.getValue());
    return memory && !memory.empty() ? success()
                                     : refuse(op, attr, "must name a memory");
  }
  MeshAttr mesh = getMesh(op);
  if (!mesh)
    return refuse(op, attr, "needs a function with a mesh");
  auto whole = attrs.getAs<graph::SizesAttr>(kWholeAttr);
  if (name == kWholeAttr && whole)
    return success();
  if (auto stage = dyn_cast<StageAttr>(attr.getValue());
      stage && name == kStageAttr)
    return mesh.find(stage.getAxis()) &&
                   stage.getIndex() < mesh.count(stage.getAxis())
               ? success()
               : refuse(op, attr, "names a stage that the mesh lacks");
  auto placement = dyn_cast<PlacementAttr>(attr.getValue());
  if (!placement || name != kPlacementAttr)
    return refuse(op, attr, "does not belong here");
  if (llvm::is_contained(placement.getDims(), Split()))
    return refuse(op, attr, "of an argument or a result cannot be open");
  if (attrs.contains(graph::kStridesAttr) && !placement.getAxes().empty())
    return refuse(op, attr, "splits a tensor, which then cannot have strides");
  return placement.fits(whole ? whole.getValues() : tensor.getShape(), mesh,
                        [&] { return emitError(op->getLoc()); });
}

LogicalResult CollDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned index,
                                                    NamedAttribute attr) {
  auto function = cast<FunctionOpInterface>(op);
  return verifyPortAttribute(op, function.getArgumentTypes()[index],
                             function.getArgAttrDict(index), attr);
}

LogicalResult CollDialect::verifyRegionResultAttribute(Operation *op, unsigned,
                                                       unsigned index,
                                                       NamedAttribute attr) {
  auto function = cast<FunctionOpInterface>(op);
  return verifyPortAttribute(op, function.getResultTypes()[index],
                             function.getResultAttrDict(index), attr);
}
