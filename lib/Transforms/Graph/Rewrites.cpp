//===- Rewrites.cpp - Simpler forms of single graph ops -------------------===//

#include "Rewrites.h"

#include "Bounds.h"
#include "TensorBuilder.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace heddle::graph {

static Value getYielded(MapOp map) {
  return map.getBody()->getTerminator()->getOperand(0);
}

/// The value of all elements, if `tensor` is a constant.
static TypedAttr getConstant(Value tensor) {
  TypedAttr value;
  if (auto map = tensor.getDefiningOp<MapOp>())
    matchPattern(getYielded(map), m_Constant(&value));
  return value;
}

/// A tensor of `shape` like `source`, if the order of its elements is nothing.
static Value getUniform(TensorBuilder &b, Value source, ArrayRef<Size> shape) {
  if (source.getDefiningOp<EmptyOp>())
    return EmptyOp::create(b, TensorType::get(shape, getElement(source)));
  TypedAttr value = getConstant(source);
  return value ? b.constant(shape, value) : Value();
}

/// `d0`, `d1` ... but 0 where the extent is 1.
static Sizes getVaryingCoordinates(ArrayRef<Size> shape) {
  Sizes coordinates = getCoordinates(shape.size());
  for (auto [coordinate, extent] : llvm::zip(coordinates, shape))
    if (extent == 1)
      coordinate = 0;
  return coordinates;
}

static Sizes substitute(ArrayRef<Size> indices, ArrayRef<Size> coordinates) {
  return llvm::map_to_vector<4>(indices, [&](const Size &index) {
    return index.withCoordinates(coordinates);
  });
}

/// The indices of a view that only adds and removes dimensions of extent 1.
static std::optional<Sizes> getSqueeze(ArrayRef<Size> from, ArrayRef<Size> to) {
  auto isLong = [](const Size &extent) { return extent != 1; };
  if (!llvm::equal(llvm::make_filter_range(from, isLong),
                   llvm::make_filter_range(to, isLong)))
    return std::nullopt;
  Sizes indices;
  const Size *next = to.begin();
  for (const Size &extent : from) {
    if (isLong(extent))
      next = std::find_if(next, to.end(), isLong);
    indices.push_back(isLong(extent) ? Size::coordinate(next++ - to.begin())
                                     : 0);
  }
  return indices;
}

static bool isSqueeze(ViewOp view) {
  return getSqueeze(getShape(view.getSource()), getShape(view)) ==
         substitute(view.getIndices(), getVaryingCoordinates(getShape(view)));
}

static Value rewrite(TensorBuilder &b, ViewOp view) {
  Value source = view.getSource();
  ArrayRef<Size> shape = getShape(view);
  if (source.getType() == view.getType() && isSqueeze(view))
    return source;
  if (auto inner = source.getDefiningOp<ViewOp>())
    return b.view(inner.getSource(), shape,
                  substitute(inner.getIndices(), view.getIndices()));
  if (auto index = source.getDefiningOp<IndexOp>())
    return b.index(shape,
                   index.getValue()[0].withCoordinates(view.getIndices()));
  if (Value uniform = getUniform(b, source, shape))
    return uniform;
  Sizes indices = substitute(view.getIndices(), getVaryingCoordinates(shape));
  return view.getIndices() == ArrayRef(indices)
             ? Value()
             : b.view(source, shape, indices);
}

static Value rewrite(TensorBuilder &b, ReshapeOp reshape) {
  Value source = reshape.getSource();
  ArrayRef<Size> shape = getShape(reshape);
  if (auto inner = source.getDefiningOp<ReshapeOp>())
    return b.reshape(inner.getSource(), shape);
  if (auto view = source.getDefiningOp<ViewOp>(); view && isSqueeze(view))
    return b.reshape(view.getSource(), shape);
  if (std::optional<Sizes> indices = getSqueeze(getShape(source), shape))
    return b.view(source, shape, *indices);
  return getUniform(b, source, shape);
}

/// Whether `inner`, placed at `low`, lies wholly inside `outer`.
static bool fits(ArrayRef<Size> inner, ArrayRef<Size> low,
                 ArrayRef<Size> outer) {
  return llvm::all_of(llvm::seq(low.size()), [&](size_t dim) {
    return low[dim].isNonNegative() &&
           (outer[dim] - inner[dim] - low[dim]).isNonNegative();
  });
}

static Value rewrite(TensorBuilder &b, PadOp pad) {
  Value source = pad.getSource();
  ArrayRef<Size> shape = getShape(pad), low = pad.getLow();
  auto plusLow = [&](ArrayRef<Size> sizes, int64_t sign) {
    return llvm::map_to_vector<4>(llvm::seq(low.size()), [&](size_t dim) {
      return sizes[dim] + low[dim] * sign;
    });
  };
  if (fits(shape, plusLow(Sizes(low.size()), -1), getShape(source)))
    return b.view(source, shape, plusLow(getCoordinates(low.size()), -1));
  if (auto inner = source.getDefiningOp<PadOp>();
      inner &&
      fits(getShape(inner.getSource()), inner.getLow(), getShape(inner)))
    return b.pad(inner.getSource(), shape, plusLow(inner.getLow(), 1));
  if (getConstant(source) == b.getZeroAttr(getElement(source)))
    return b.zeros(shape, getElement(source));
  return {};
}

static Value rewrite(TensorBuilder &b, ReduceOp reduce) {
  Value source = reduce.getSource();
  if (llvm::any_of(reduce.getDims(),
                   [&](int32_t dim) { return getShape(source)[dim] != 1; }))
    return {};
  return b.reshape(source, getShape(reduce));
}

static Value rewrite(TensorBuilder &b, GatherOp gather,
                     ArrayRef<int64_t> typical) {
  ArrayRef<Size> shape = getShape(gather);
  Sizes indices;
  for (auto [tensor, extent] :
       llvm::zip(gather.getIndices(), getShape(gather.getSource()))) {
    if (auto index = tensor.getDefiningOp<IndexOp>())
      indices.push_back(index.getValue()[0]);
    else if (TypedAttr constant = getConstant(tensor))
      indices.push_back(cast<IntegerAttr>(constant).getInt());
    else
      return {};
    // The proof's arithmetic wraps, and that at the typical values does not.
    if (!isAlwaysInside(indices.back(), shape, extent) ||
        !isInside(indices.back(), shape, extent, typical))
      return {};
  }
  return b.view(gather.getSource(), shape, indices);
}

/// The input of `tensor`, if that is a map which does nothing but `Cast` it.
template <typename Cast>
static Value getCastInput(Value tensor) {
  auto map = tensor.getDefiningOp<MapOp>();
  auto op = map ? getYielded(map).getDefiningOp<Cast>() : Cast();
  return op && isa<BlockArgument>(op.getIn()) ? map.getInputs()[0] : Value();
}

/// Cancels a rounding against the widening before it, which keeps the gradients
/// of 16-bit products in 16 bits. A few views and reshapes may lie between.
static Value cancelWidening(TensorBuilder &b, MapOp map) {
  constexpr size_t kMaxBetween = 4;
  Value wide = getCastInput<arith::TruncFOp>(map);
  SmallVector<Operation *, kMaxBetween> between;
  while (wide && between.size() < kMaxBetween &&
         isa_and_present<ViewOp, ReshapeOp>(wide.getDefiningOp()))
    wide = between.emplace_back(wide.getDefiningOp())->getOperand(0);
  Value narrow = wide ? getCastInput<arith::ExtFOp>(wide) : Value();
  if (!narrow || getElement(narrow) != getElement(map))
    return {};
  for (Operation *op : llvm::reverse(between)) {
    ArrayRef<Size> shape = getShape(op->getResult(0));
    auto view = dyn_cast<ViewOp>(op);
    narrow = view ? b.view(narrow, shape, view.getIndices())
                  : b.reshape(narrow, shape);
  }
  return narrow;
}

static Value rewrite(TensorBuilder &b, MapOp map) {
  Block &body = *map.getBody();
  auto inside = OpBuilder::atBlockBegin(&body);
  DenseMap<Value, Value> elements;
  for (auto [input, element] :
       llvm::zip(map.getInputs(), body.getArguments())) {
    if (TypedAttr value = getConstant(input))
      element.replaceAllUsesWith(
          arith::ConstantOp::create(inside, map.getLoc(), value));
    else if (auto [first, isNew] = elements.try_emplace(input, element); !isNew)
      element.replaceAllUsesWith(first->second);
  }
  // Only folders run, which are those that a kernel would meet.
  (void)applyPatternsGreedily(
      map.getRegion(), FrozenRewritePatternSet(),
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));
  llvm::BitVector unused(body.getNumArguments());
  for (BlockArgument element : body.getArguments())
    unused[element.getArgNumber()] = element.use_empty();
  body.eraseArguments(unused);
  map->eraseOperands(unused);
  if (isa<BlockArgument>(getYielded(map)))
    return map.getInputs()[0];
  return cancelWidening(b, map);
}

Value rewrite(Operation *op, ArrayRef<int64_t> typical) {
  TensorBuilder b(op);
  return TypeSwitch<Operation *, Value>(op)
      .Case<MapOp, ViewOp, ReshapeOp, PadOp, ReduceOp>(
          [&](auto op) { return rewrite(b, op); })
      .Case([&](GatherOp gather) { return rewrite(b, gather, typical); })
      .Case([&](AfterOp after) {
        // What costs no memory need not be computed again.
        Value source = after.getSource();
        bool isFree = getConstant(source) ||
                      isa_and_present<EmptyOp, IndexOp>(source.getDefiningOp());
        return isFree ? source : Value();
      })
      .Default(Value());
}

} // namespace heddle::graph
