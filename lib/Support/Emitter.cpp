//===- Emitter.cpp - Arithmetic that reads as formulas --------------------===//

#include "heddle/Support/Emitter.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;
using Predicate = arith::CmpIPredicate;

Value Emitter::constant(Type type, TypedAttr element) {
  if (auto shaped = dyn_cast<ShapedType>(type))
    element = SplatElementsAttr::get(shaped, Attribute(element));
  return arith::ConstantOp::create(*this, element);
}

Value Emitter::constant(Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  if (element.isFloat())
    return constant(type, getFloatAttr(element, static_cast<double>(value)));
  APInt bits(element.getIntOrFloatBitWidth(), value, /*isSigned=*/true,
             /*implicitTrunc=*/true);
  return constant(type, getIntegerAttr(element, bits));
}

Value Emitter::valueOf(Operand operand, Type type) {
  if (auto *number = std::get_if<int64_t>(&operand))
    return constant(type, *number);
  return std::get<Value>(operand);
}

template <typename Op>
Value Emitter::binary(Value lhs, Operand rhs) {
  return createOrFold<Op>(lhs, valueOf(rhs, lhs.getType()));
}

Value Emitter::compare(Predicate predicate, Value lhs, Operand rhs) {
  return createOrFold<arith::CmpIOp>(predicate, lhs,
                                     valueOf(rhs, lhs.getType()));
}

// clang-format off
Value Emitter::add(Value lhs, Operand rhs) { return binary<arith::AddIOp>(lhs, rhs); }
Value Emitter::sub(Value lhs, Operand rhs) { return binary<arith::SubIOp>(lhs, rhs); }
Value Emitter::mul(Value lhs, Operand rhs) { return binary<arith::MulIOp>(lhs, rhs); }
Value Emitter::udiv(Value lhs, Operand rhs) { return binary<arith::DivUIOp>(lhs, rhs); }
Value Emitter::urem(Value lhs, Operand rhs) { return binary<arith::RemUIOp>(lhs, rhs); }
Value Emitter::smin(Value lhs, Operand rhs) { return binary<arith::MinSIOp>(lhs, rhs); }
Value Emitter::smax(Value lhs, Operand rhs) { return binary<arith::MaxSIOp>(lhs, rhs); }
Value Emitter::bitAnd(Value lhs, Operand rhs) { return binary<arith::AndIOp>(lhs, rhs); }
Value Emitter::bitOr(Value lhs, Operand rhs) { return binary<arith::OrIOp>(lhs, rhs); }
Value Emitter::bitXor(Value lhs, Operand rhs) { return binary<arith::XOrIOp>(lhs, rhs); }
Value Emitter::eq(Value lhs, Operand rhs) { return compare(Predicate::eq, lhs, rhs); }
Value Emitter::slt(Value lhs, Operand rhs) { return compare(Predicate::slt, lhs, rhs); }
Value Emitter::sge(Value lhs, Operand rhs) { return compare(Predicate::sge, lhs, rhs); }
Value Emitter::ult(Value lhs, Operand rhs) { return compare(Predicate::ult, lhs, rhs); }
// clang-format on

Value Emitter::shift(Value value, int amount) {
  if (amount == 0)
    return value;
  return amount > 0 ? binary<arith::ShLIOp>(value, amount)
                    : binary<arith::ShRUIOp>(value, -amount);
}

Value Emitter::select(Value condition, Value whenTrue, Value whenFalse) {
  return createOrFold<arith::SelectOp>(condition, whenTrue, whenFalse);
}

Value Emitter::resize(Value value, unsigned width) {
  unsigned current = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  Type type = tile::withElement(value.getType(), getIntegerType(width));
  if (width == current)
    return value;
  return width < current ? createOrFold<arith::TruncIOp>(type, value)
                         : createOrFold<arith::ExtUIOp>(type, value);
}

Value Emitter::bitcast(Value value, Type element) {
  if (getElementTypeOrSelf(value) == element)
    return value;
  return arith::BitcastOp::create(
      *this, tile::withElement(value.getType(), element), value);
}

Value Emitter::reinterpret(Value value, Type type) {
  return createOrFold<LLVM::BitcastOp>(type, value);
}

Value Emitter::intrinsic(StringRef name, Type result, ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(*this, result, getStringAttr(name),
                                       operands)
      .getResults();
}

Value Emitter::splatLike(Value scalar, Type like) {
  if (!isa<RankedTensorType>(like))
    return scalar;
  return createOrFold<tile::SplatOp>(tile::withElement(like, scalar.getType()),
                                     scalar);
}

Emitter::Values Emitter::coordinates(Type like) {
  Values result;
  for (unsigned dim : llvm::seq(tile::getShape(like).size()))
    result.push_back(tile::IotaOp::create(
        *this, tile::withElement(like, getI64Type()), dim));
  return result;
}

Value Emitter::extract(Value vector, unsigned index) {
  return LLVM::ExtractElementOp::create(*this, vector, i32(index));
}

Emitter::Values Emitter::unpack(Value vector) {
  auto type = dyn_cast<VectorType>(vector.getType());
  if (!type)
    return {vector};
  return llvm::map_to_vector<6>(
      llvm::seq(type.getNumElements()),
      [&](int64_t index) { return extract(vector, index); });
}

/// The vector of which these are all the elements in order, if there is one.
static Value findUnpacked(ValueRange elements) {
  auto first = elements.front().getDefiningOp<LLVM::ExtractElementOp>();
  if (!first || first.getVector().getType().getNumElements() !=
                    static_cast<int64_t>(elements.size()))
    return {};
  for (auto [index, element] : llvm::enumerate(elements)) {
    auto extract =
        dyn_cast_if_present<LLVM::ExtractElementOp>(element.getDefiningOp());
    if (!extract || extract.getVector() != first.getVector() ||
        !isConstantIntValue(extract.getPosition(), static_cast<int64_t>(index)))
      return {};
  }
  return first.getVector();
}

Value Emitter::pack(ValueRange elements) {
  if (elements.size() == 1)
    return elements.front();
  if (Value whole = findUnpacked(elements))
    return whole;
  Value vector = LLVM::PoisonOp::create(
      *this, VectorType::get(static_cast<int64_t>(elements.size()),
                             elements.front().getType()));
  for (auto [index, element] : llvm::enumerate(elements))
    vector = LLVM::InsertElementOp::create(*this, vector, element,
                                           i32(static_cast<int64_t>(index)));
  return vector;
}

static arith::AtomicRMWKind getReductionKind(tile::Combiner kind, Type type) {
  using Kind = arith::AtomicRMWKind;
  bool isFloat = getElementTypeOrSelf(type).isFloat();
  switch (kind) {
  case tile::Combiner::Add:
    return isFloat ? Kind::addf : Kind::addi;
  case tile::Combiner::Max:
    return isFloat ? Kind::maximumf : Kind::maxs;
  case tile::Combiner::Min:
    return isFloat ? Kind::minimumf : Kind::mins;
  case tile::Combiner::UMax:
    return Kind::maxu;
  case tile::Combiner::UMin:
    return Kind::minu;
  }
  llvm_unreachable("every combiner has a case");
}

Value Emitter::combine(tile::Combiner kind, Value lhs, Value rhs) {
  return arith::getReductionOp(getReductionKind(kind, lhs.getType()), *this,
                               getLoc(), lhs, rhs);
}

Value Emitter::identity(tile::Combiner kind, Type type) {
  Type element = getElementTypeOrSelf(type);
  // +0.0 would turn a sum of -0.0 positive, but only where a tile has padding.
  if (kind == tile::Combiner::Add && element.isFloat())
    return constant(type, getFloatAttr(element, -0.0));
  return constant(type,
                  arith::getIdentityValueAttr(getReductionKind(kind, type),
                                              element, *this, getLoc()));
}

Value Emitter::multiplyAdd(Value lhs, Value rhs, Value acc) {
  if (getElementTypeOrSelf(acc).isFloat())
    return math::FmaOp::create(*this, lhs, rhs, acc);
  return add(acc, mul(lhs, rhs));
}

Value Emitter::widen(Value value, Type element, bool isUnsigned) {
  Type type = tile::withElement(value.getType(), element);
  if (type == value.getType())
    return value;
  if (element.isFloat())
    return arith::ExtFOp::create(*this, type, value);
  if (isUnsigned)
    return arith::ExtUIOp::create(*this, type, value);
  return arith::ExtSIOp::create(*this, type, value);
}

void Emitter::when(Value condition, function_ref<void()> body) {
  if (matchPattern(condition, m_One()))
    return body();
  if (matchPattern(condition, m_Zero()))
    return;
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  body();
}

void Emitter::when(Value condition, function_ref<void()> whenTrue,
                   function_ref<void()> whenFalse) {
  auto side = [](function_ref<void()> body) {
    return [body] {
      body();
      return Values();
    };
  };
  choose(condition, side(whenTrue), side(whenFalse));
}

Emitter::Values Emitter::choose(Value condition,
                                function_ref<Values()> whenTrue,
                                function_ref<Values()> whenFalse) {
  if (matchPattern(condition, m_One()))
    return whenTrue();
  if (matchPattern(condition, m_Zero()))
    return whenFalse();
  auto side = [this](function_ref<Values()> body) {
    return [this, body](OpBuilder &inside, Location) {
      InsertionGuard guard(*this);
      setInsertionPointToEnd(inside.getInsertionBlock());
      scf::YieldOp::create(*this, body());
    };
  };
  return scf::IfOp::create(*this, condition, side(whenTrue), side(whenFalse))
      .getResults();
}

Emitter::Values Emitter::loop(Value lower, Operand upper, int64_t step,
                              ValueRange initial,
                              function_ref<Values(Value, ValueRange)> body) {
  Value end = valueOf(upper, lower.getType());
  std::optional<int64_t> first = getConstantIntValue(lower);
  std::optional<int64_t> last = getConstantIntValue(end);
  if (first && last && *last - *first <= step)
    return *last > *first ? body(lower, initial) : Values(initial);
  auto build = [&](OpBuilder &inside, Location, Value index,
                   ValueRange carried) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(inside.getInsertionBlock());
    scf::YieldOp::create(*this, body(index, carried));
  };
  return scf::ForOp::create(*this, lower, end, constant(lower.getType(), step),
                            initial, build)
      .getResults();
}

void Emitter::loop(Value lower, Operand upper, int64_t step,
                   function_ref<void(Value)> body) {
  loop(lower, upper, step, {}, [&](Value index, ValueRange) {
    body(index);
    return Values();
  });
}
