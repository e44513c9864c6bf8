//===- TileOps.cpp - Assembly and verifiers of tile ops -------------------===//

#include "Tile/Tile.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace heddle::tile;

constexpr int64_t kMaxSliceStep = 1 << 20;
constexpr size_t kMaxAssertValues = 32;
constexpr size_t kMinOrderSize = 5, kMaxOrderSize = 10;

static Type getIndexType(Type like) {
  return withElement(like, IntegerType::get(like.getContext(), 64));
}

/// Index types are not written: they follow from the tile that they index.
static ParseResult
parseIndexTypes(OpAsmParser &, ArrayRef<OpAsmParser::UnresolvedOperand> indices,
                Type like, SmallVectorImpl<Type> &types) {
  types.assign(indices.size(), getIndexType(like));
  return success();
}

static void printIndexTypes(OpAsmPrinter &, Operation *, OperandRange, Type,
                            TypeRange) {}

#define GET_OP_CLASSES
#include "Tile/ops.cpp.inc"

static LogicalResult verifyDim(Operation *op, uint32_t dim, size_t rank) {
  if (dim >= rank)
    return op->emitOpError() << "names dimension " << static_cast<int32_t>(dim)
                             << ", but the rank is " << rank;
  return success();
}

/// Checks that `dims` holds `count` different dimensions below `rank`.
static LogicalResult verifyDims(Operation *op, ArrayRef<int32_t> dims,
                                size_t count, size_t rank) {
  if (dims.size() != count)
    return op->emitOpError("needs one dimension for each of the tile's ")
           << count;
  for (auto [index, dim] : llvm::enumerate(dims)) {
    if (failed(verifyDim(op, dim, rank)))
      return failure();
    if (llvm::is_contained(dims.take_front(index), dim))
      return op->emitOpError("names dimension ") << dim << " twice";
  }
  return success();
}

static LogicalResult verifyElement(Operation *op, ViewType view, Type element) {
  if (view.getElementType() != element)
    return op->emitOpError() << "moves " << element << ", but the view holds "
                             << view.getElementType();
  return success();
}

LogicalResult heddle::tile::verifyIndices(Operation *op, ValueRange indices,
                                          size_t rank, Type like) {
  if (indices.size() != rank || llvm::any_of(indices, [&](Value index) {
        return index.getType() != getIndexType(like);
      }))
    return op->emitOpError()
           << "needs " << rank << " indices of type " << getIndexType(like);
  return success();
}

//===----------------------------------------------------------------------===//
// Views and memory
//===----------------------------------------------------------------------===//

LogicalResult DimOp::verify() {
  return verifyDim(*this, getDim(), getView().getType().getRank());
}

LogicalResult NarrowOp::verify() {
  return verifyDim(*this, getDim(), getType().getRank());
}

LogicalResult heddle::tile::verifyOrder(Operation *op,
                                        ArrayRef<int32_t> order) {
  if (order.size() > kMaxOrderSize ||
      !llvm::all_of(llvm::seq(order.size()), [&](size_t bit) {
        return llvm::is_contained(order, static_cast<int32_t>(bit));
      }))
    return op->emitOpError("needs an order that is a permutation of at most ")
           << kMaxOrderSize << " bits";
  return success();
}

SmallVector<Operation *> heddle::tile::findViewUsers(Value view) {
  SmallVector<Operation *> users(view.getUsers());
  for (size_t next = 0; next < users.size(); ++next)
    if (isa<NarrowOp>(users[next]))
      llvm::append_range(users, users[next]->getUsers());
  return users;
}

LogicalResult PackedOp::verify() {
  ViewType carriers = getCarriers().getType();
  if (!isa<BlockArgument>(getCarriers()) ||
      !carriers.getElementType().isInteger(getOrder() ? 32 : 8))
    return emitOpError(
        "takes a kernel argument of i8, or with an order of i32");
  if (getOrder() && getOrder()->size() < kMinOrderSize)
    return emitOpError("needs blocks of at least 32 codes");
  for (Operation *user : findViewUsers(getResult()))
    if (!isa<NarrowOp, LoadOp, StoreOp, GatherOp, ScatterOp>(user))
      return user->emitOpError("cannot take a packed view");
  return success(succeeded(verifyDim(*this, getDim(), carriers.getRank())) &&
                 (!getOrder() || succeeded(verifyOrder(*this, *getOrder()))));
}

LogicalResult heddle::tile::verifyWindow(Operation *op, ViewType view,
                                         ValueRange offsets,
                                         ArrayRef<int32_t> dims,
                                         ArrayRef<int64_t> shape,
                                         Type element) {
  if (offsets.size() != view.getRank())
    return op->emitOpError("needs one offset for each of the view's ")
           << view.getRank() << " dimensions";
  return success(
      succeeded(verifyDims(op, dims, shape.size(), view.getRank())) &&
      succeeded(verifyElement(op, view, element)));
}

template <typename Op>
static LogicalResult verifyWindowOp(Op op, Type tile) {
  return verifyWindow(op, op.getView().getType(), op.getOffsets(), op.getDims(),
                      getShape(tile), getElementTypeOrSelf(tile));
}

template <typename Op>
static LogicalResult verifyIndexedOp(Op op, Type tile) {
  ViewType view = op.getView().getType();
  return success(
      succeeded(verifyIndices(op, op.getIndices(), view.getRank(), tile)) &&
      succeeded(verifyElement(op, view, getElementTypeOrSelf(tile))));
}

LogicalResult LoadOp::verify() { return verifyWindowOp(*this, getType()); }

LogicalResult StoreOp::verify() {
  return verifyWindowOp(*this, getValue().getType());
}

LogicalResult AccumulateOp::verify() {
  return verifyWindowOp(*this, getValue().getType());
}

LogicalResult GatherOp::verify() { return verifyIndexedOp(*this, getType()); }

LogicalResult ScatterOp::verify() {
  return verifyIndexedOp(*this, getValue().getType());
}

LogicalResult AtomicOp::verify() {
  if ((getKind() >= AtomicKind::Cas) != static_cast<bool>(getExpected()))
    return emitOpError(
        "takes an expected value if and only if it is a cas or a merge");
  if (getKind() == AtomicKind::Merge &&
      !getElementTypeOrSelf(getType()).isInteger())
    return emitOpError("merges bits, which needs integers");
  if (llvm::is_contained({AtomicKind::UMax, AtomicKind::UMin}, getKind()) &&
      !getElementTypeOrSelf(getType()).isInteger())
    return emitOpError("compares unsigned, which needs integers");
  return verifyIndexedOp(*this, getType());
}

//===----------------------------------------------------------------------===//
// Making and rearranging tiles
//===----------------------------------------------------------------------===//

LogicalResult IotaOp::verify() {
  Type element = getType().getElementType();
  if (!element.isInteger(32) && !element.isInteger(64))
    return emitOpError("counts in i32 or i64");
  return verifyDim(*this, getDim(), getType().getRank());
}

LogicalResult ItemOp::verify() {
  if (getSource().getType().getNumElements() != 1)
    return emitOpError("needs a tile of one element");
  return success();
}

LogicalResult BroadcastOp::verify() {
  if (!llvm::equal(
          getSource().getType().getShape(), getType().getShape(),
          [](int64_t from, int64_t to) { return from == 1 || from == to; }))
    return emitOpError("keeps the rank, and changes only extents of 1");
  return success();
}

LogicalResult ReshapeOp::verify() {
  if (getSource().getType().getNumElements() != getType().getNumElements())
    return emitOpError("changes the number of elements");
  return success();
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> shape = getSource().getType().getShape();
  if (failed(verifyDims(*this, getPermutation(), shape.size(), shape.size())))
    return failure();
  if (!llvm::equal(
          getPermutation(), getType().getShape(),
          [&](int32_t dim, int64_t extent) { return shape[dim] == extent; }))
    return emitOpError("must give the permuted shape");
  return success();
}

LogicalResult SliceOp::verify() {
  size_t rank = getSource().getType().getRank();
  if (getOffsets().size() != rank || getSteps().size() != rank ||
      getType().getShape().size() != rank)
    return emitOpError("needs one offset, step and extent per dimension");
  if (llvm::any_of(getSteps(), [](int64_t step) {
        return step < -kMaxSliceStep || step > kMaxSliceStep;
      }))
    return emitOpError("has a step beyond 2^20");
  return success();
}

LogicalResult ConcatOp::verify() {
  ArrayRef<int64_t> shape = getType().getShape();
  if (failed(verifyDim(*this, getAxis(), shape.size())))
    return failure();
  int64_t total = 0;
  for (Type type : getSources().getTypes()) {
    ArrayRef<int64_t> part = getShape(type);
    if (part.size() != shape.size() ||
        withExtent(getType(), getAxis(), part[getAxis()]).getShape() != part)
      return emitOpError("joins tiles that differ off the axis");
    total += part[getAxis()];
  }
  if (total != shape[getAxis()])
    return emitOpError("joins extents that add up to ") << total;
  return success();
}

LogicalResult TakeOp::verify() {
  return verifyIndices(*this, getIndices(), getSource().getType().getRank(),
                       getType());
}

//===----------------------------------------------------------------------===//
// Combining elements
//===----------------------------------------------------------------------===//

LogicalResult ReduceOp::verify() {
  ArrayRef<int64_t> shape = getSource().getType().getShape();
  if (failed(verifyDim(*this, getAxis(), shape.size())))
    return failure();
  if (getType().dropEncoding() !=
      withExtent(getSource().getType(), getAxis(), 1))
    return emitOpError("must keep the shape, with extent 1 on the axis");
  Type element = getType().getElementType();
  bool isUnsigned = getKind() == Combiner::UMax || getKind() == Combiner::UMin;
  if (!element.isInteger() && (isUnsigned || getElementBytes(element) < 4))
    return emitOpError() << "cannot " << stringifyEnum(getKind()) << " "
                         << element;
  return success();
}

LogicalResult heddle::tile::verifyProduct(Operation *op, RankedTensorType lhs,
                                          RankedTensorType rhs,
                                          RankedTensorType result) {
  if (lhs.getRank() != 2 || rhs.getRank() != 2 ||
      lhs.getDimSize(1) != rhs.getDimSize(0) ||
      !result.getShape().equals({lhs.getDimSize(0), rhs.getDimSize(1)}))
    return op->emitOpError("needs shapes MxK, KxN and MxN");
  return success();
}

LogicalResult DotOp::verify() {
  RankedTensorType lhs = getLhs().getType();
  RankedTensorType rhs = getRhs().getType();
  if (failed(verifyProduct(*this, lhs, rhs, getType())))
    return failure();
  Type operand = lhs.getElementType();
  Type sum = getType().getElementType();
  bool hasCodes = getLhsFormat() || getRhsFormat();
  if (hasCodes && (!getLhsFormat() || !getRhsFormat() || !operand.isInteger(8)))
    return emitOpError("needs formats for both operands or none, and i8 codes");
  bool fits = hasCodes || isHalf(operand) ? sum.isF32()
              : operand.isInteger(8)
                  ? sum.isInteger(32)
                  : operand == sum && getElementBytes(sum) >= 4;
  if (operand != rhs.getElementType() || !fits)
    return emitOpError() << "cannot multiply " << operand << " by "
                         << rhs.getElementType() << " into " << sum;
  return success();
}

//===----------------------------------------------------------------------===//
// Talking to the host
//===----------------------------------------------------------------------===//

template <typename Op>
static LogicalResult verifyRecord(Op op) {
  size_t count = op.getValues().size();
  if (op.getFormats().size() != count || op.getPieces().size() != count + 1)
    return op.emitOpError("needs one format per value, and one piece more");
  for (Value value : op.getValues())
    if (getElementBytes(value.getType()) != 8)
      return op.emitOpError("takes only i64 and f64 values");
  return success();
}

LogicalResult PrintOp::verify() { return verifyRecord(*this); }

LogicalResult AssertOp::verify() {
  if (getValues().size() > kMaxAssertValues)
    return emitOpError("shows at most ") << kMaxAssertValues << " values";
  return verifyRecord(*this);
}
