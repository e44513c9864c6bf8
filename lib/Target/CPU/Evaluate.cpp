//===- Evaluate.cpp - One vector of a fused tile --------------------------===//

#include "LoopEmitter.h"

#include "heddle/Analysis/Indices.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::cpu;

Value LoopEmitter::evaluate(Value value, const Position &position) {
  Known known;
  return evaluate(value, position, known);
}

Value LoopEmitter::evaluate(Source source, const Position &position) {
  Known known;
  return source.isDefinition
             ? compute(source.tile.getDefiningOp(), position, known)
             : evaluate(source.tile, position, known);
}

Value LoopEmitter::evaluate(Value value, const Position &position,
                            Known &known) {
  if (!isa<RankedTensorType>(value.getType()))
    return splat(scalars.lookup(value), position.lanes);
  for (auto &[earlier, vector] : known[value])
    if (earlier == position)
      return vector;
  Value vector = fusion.isFused(value)
                     ? compute(value.getDefiningOp(), position, known)
                     : read(buffers.at(value), position);
  known[value].emplace_back(position, vector);
  return vector;
}

/// For each dimension of the source of a broadcast, a transpose or a reshape of
/// unit dimensions: the result's dimension that it follows, if it is longer
/// than 1.
static SmallVector<std::optional<unsigned>> followDims(Operation *op) {
  Shape from = tile::getShape(op->getOperand(0).getType());
  Shape to = tile::getShape(op->getResult(0).getType());
  SmallVector<std::optional<unsigned>> dims(from.size());
  unsigned next = 0;
  for (unsigned dim : llvm::seq(from.size())) {
    if (from[dim] == 1)
      continue;
    if (auto transpose = dyn_cast<tile::TransposeOp>(op))
      next = llvm::find(transpose.getPermutation(), dim) -
             transpose.getPermutation().begin();
    else if (isa<tile::BroadcastOp>(op))
      next = dim;
    while (to[next] == 1)
      ++next;
    dims[dim] = next++;
  }
  return dims;
}

/// How many simple ops `op` is worth.
static unsigned getWeight(Operation *op) {
  if (isa<math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::TanhOp,
          math::ErfOp, math::SinOp, math::CosOp, math::PowFOp, math::SqrtOp,
          math::RsqrtOp, arith::DivFOp, arith::RemFOp, arith::DivSIOp,
          arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, tile::GatherOp>(op))
    return 20;
  return isa<arith::ConstantOp, tile::SplatOp, tile::BroadcastOp>(op) ? 0 : 1;
}

Cost LoopEmitter::getCost(Source source, std::optional<unsigned> axis) const {
  constexpr int kNoAxis = -1;
  Cost cost;
  llvm::SetVector<std::pair<Value, int>> reads;
  reads.insert({source.tile, axis ? static_cast<int>(*axis) : kNoAxis});
  for (size_t index = 0; index < reads.size(); ++index) {
    auto [value, along] = reads[index];
    if (!tile::isTile(value))
      continue;
    auto isAcross = [&, along = along](std::optional<unsigned> inner) {
      return along != kNoAxis && inner != along;
    };
    if (!fusion.isFused(value) && (index > 0 || !source.isDefinition)) {
      cost.gathers += isAcross(buffers.at(value).inner);
      continue;
    }
    Operation *op = value.getDefiningOp();
    cost.ops += getWeight(op);
    if (isa<tile::LoadOp>(op)) {
      cost.gathers += isAcross(accesses.at(value).inner);
      cost.interiors.push_back(accesses.at(value).isInterior);
    }
    ValueRange operands = op->getOperands();
    if (readsAnywhere(op)) {
      // A take most often keeps the rows of its source.
      if (auto source = buffers.find(operands.front());
          isa<tile::TakeOp>(op) && source != buffers.end())
        cost.gathers += isAcross(source->second.inner);
      operands = operands.drop_front();
    } else if (isa<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp>(op)) {
      auto dims = followDims(op);
      auto *found = llvm::find(dims, std::optional<unsigned>(along));
      along = found == dims.end() ? kNoAxis
                                  : static_cast<int>(found - dims.begin());
    }
    for (Value operand : operands)
      reads.insert({operand, along});
  }
  return cost;
}

/// The constant `c`, if `index` is the coordinate on `dim`, xor `c`.
static std::optional<int64_t> matchFlips(Value index, unsigned dim) {
  APInt flips(64, 0);
  if (auto op = index.getDefiningOp<arith::XOrIOp>();
      op && matchPattern(op.getRhs(), m_ConstantInt(&flips)))
    index = op.getLhs();
  auto iota = index.getDefiningOp<tile::IotaOp>();
  if (!iota || iota.getDim() != dim || flips.getActiveBits() > 31)
    return std::nullopt;
  return flips.getSExtValue();
}

/// Peels an `Op` with a small constant off `value`, and gives the constant.
template <typename Op>
static std::optional<int64_t> peel(Value &value) {
  APInt constant;
  auto op = value.getDefiningOp<Op>();
  if (!op || !matchPattern(op.getRhs(), m_ConstantInt(&constant)) ||
      constant.ugt(8))
    return std::nullopt;
  value = op.getLhs();
  return constant.getSExtValue();
}

/// Packed codes read each byte of a row several times, which one shuffle does.
/// Their index on `axis` is `(i * bits >> 3) + first`.
Value LoopEmitter::takeBytes(tile::TakeOp take, const Position &position) {
  const Buffer &buffer = buffers.at(take.getSource());
  Shape from = buffer.type.getShape(), to = take.getType().getShape();
  unsigned axis = buffer.inner;
  if (position.axis != axis || position.lanes % 8 != 0 ||
      from.size() != to.size())
    return {};
  Values indices(take.getIndices());
  int64_t first = peel<arith::AddIOp>(indices[axis]).value_or(0);
  if (peel<arith::ShRUIOp>(indices[axis]) != 3)
    return {};
  int64_t bits = peel<arith::MulIOp>(indices[axis]).value_or(1);
  int64_t last = ((to[axis] - 1) * bits >> 3) + first;
  if (last > from[axis] || !buffer.type.getElementType().isInteger(8) ||
      !llvm::all_of(llvm::seq(to.size()), [&](size_t dim) {
        return matchFlips(indices[dim], dim) == 0 &&
               (dim == axis || to[dim] <= from[dim]);
      }))
    return {};

  // The vector may end in the slack behind the buffer.
  Position row = position;
  row.index[axis] = add(shift(mul(position.index[axis], bits), -3), first);
  Value bytes = read(buffer, row);
  if (last == from[axis])
    bytes = select(slt(resize(getCoordinates(row, axis), 32), last), bytes,
                   constant(bytes.getType(), 0));
  return LLVM::ShuffleVectorOp::create(
      *this, bytes, bytes,
      llvm::map_to_vector(llvm::seq(position.lanes), [&](int64_t lane) {
        return static_cast<int32_t>(lane * bits >> 3);
      }));
}

/// Slices, concatenations and the steps of scans and sorts read neighbours, in
/// their order or with some bits of the coordinate flipped. These need no
/// gather.
Value LoopEmitter::take(tile::TakeOp take, const Position &position,
                        Known &known) {
  if (Value bytes = takeBytes(take, position))
    return bytes;
  const Buffer &buffer = buffers.at(take.getSource());
  Shape from = buffer.type.getShape(), to = take.getType().getShape();
  ValueRange indices = take.getIndices();
  unsigned axis = position.axis.value_or(0);
  std::optional<int64_t> flips = matchFlips(indices[buffer.inner], axis);
  bool readsRow = position.lanes > 1 &&
                  (flips || isConsecutive(indices[buffer.inner], axis)) &&
                  llvm::all_of(llvm::seq(indices.size()), [&](size_t dim) {
                    return dim == buffer.inner || isUniform(indices[dim], axis);
                  });
  if (!readsRow)
    return gather(buffer, llvm::map_to_vector(indices, [&](Value index) {
                    return evaluate(index, position, known);
                  }));

  Position first{position.index, std::nullopt, 1};
  Position row{{}, buffer.inner, position.lanes};
  Value inside = splat(i1(true), position.lanes);
  bool isInside = true;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    Value start = extract(evaluate(index, first, known), 0);
    bool isInner = dim == buffer.inner;
    row.index.push_back(isInner && flips ? bitAnd(start, -position.lanes)
                                         : start);
    // Flips below a power of two that divides the extent stay inside.
    std::optional<int64_t> flipped =
        from == to ? matchFlips(index, dim) : std::nullopt;
    if (flipped &&
        from[dim] % std::max<int64_t>(llvm::NextPowerOf2(*flipped),
                                      isInner ? position.lanes : 1) ==
            0)
      continue;
    isInside = false;
    inside = bitAnd(ult(getCoordinates(row, dim), from[dim]), inside);
  }
  Value vector = isInside ? read(buffer, row) : readSome(buffer, row, inside);
  auto order =
      llvm::map_to_vector(llvm::seq(position.lanes), [&](int64_t lane) {
        return static_cast<int32_t>((lane ^ flips.value_or(0)) %
                                    position.lanes);
      });
  return LLVM::ShuffleVectorOp::create(*this, vector, vector, order);
}

Value LoopEmitter::compute(Operation *op, const Position &position,
                           Known &known) {
  auto tileType = cast<RankedTensorType>(op->getResult(0).getType());
  auto type = VectorType::get(position.lanes, tileType.getElementType());
  if (auto splat = dyn_cast<arith::ConstantOp>(op))
    return constant(
        type,
        cast<SplatElementsAttr>(splat.getValue()).getSplatValue<TypedAttr>());
  if (auto iota = dyn_cast<tile::IotaOp>(op))
    return resize(getCoordinates(position, iota.getDim()),
                  type.getElementTypeBitWidth());
  if (isa<tile::LoadOp, tile::GatherOp>(op))
    return accesses.at(op->getResult(0)).read(position);
  if (isa<tile::SplatOp>(op))
    return evaluate(op->getOperand(0), position, known);
  if (auto picks = dyn_cast<tile::TakeOp>(op))
    return take(picks, position, known);
  if (op->hasTrait<OpTrait::Elementwise>())
    return vectorize(op, position.lanes, [&](Value operand) {
      return evaluate(operand, position, known);
    });

  Value source = op->getOperand(0);
  if (readsAnywhere(op)) {
    Value flat = constant(type.clone(getI64Type()), 0);
    for (auto [dim, extent] : llvm::enumerate(tileType.getShape()))
      flat = add(mul(flat, extent), getCoordinates(position, dim));
    Values coordinates;
    for (int64_t extent : llvm::reverse(tile::getShape(source.getType()))) {
      coordinates.insert(coordinates.begin(), urem(flat, extent));
      flat = udiv(flat, extent);
    }
    return gather(buffers.at(source), coordinates);
  }
  Position from;
  for (auto [dim, followed] : llvm::enumerate(followDims(op))) {
    from.index.push_back(followed ? position.index[*followed] : zero);
    if (followed && followed == position.axis) {
      from.axis = dim;
      from.lanes = position.lanes;
    }
  }
  Value vector = evaluate(source, from, known);
  return from.lanes == position.lanes
             ? vector
             : splat(extract(vector, 0), position.lanes);
}
