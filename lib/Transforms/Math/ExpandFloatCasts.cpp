//===- ExpandFloatCasts.cpp - Casts to and from 16-bit floats -------------===//
//
// Every cast goes through f32. Rounding to nearest twice can give the wrong
// neighbour, so the first step rounds to odd: an inexact value gets its last
// bit set, and then never looks like a tie to the second step.
//
//===----------------------------------------------------------------------===//

#include "Expr.h"

#include "heddle/Transforms/Passes.h"
#include "mlir/IR/TypeUtilities.h"

namespace heddle {
#define GEN_PASS_DEF_EXPANDFLOATCASTSPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::expansion {
namespace {

/// The difference of the exponent biases of f32 and f16, in an f32's place.
constexpr int kRebias = (127 - 15) << 23;

using tile::isHalf;

/// Rounds an integer to odd, so that 11 to 24 significant bits remain: few
/// enough for an f32, and enough to decide how a bf16 rounds.
Expr shortenToOdd(Expr x, bool isSigned) {
  int width = static_cast<int>(x.getWidth());
  if (width <= 24)
    return x;
  Expr size = isSigned ? x ^ (x >> (width - 1)) : x;
  Expr dropped = x.like(0);
  for (int top = 24; top < width; top += 14)
    dropped = select(shiftInZeros(size, top) != 0,
                     (int64_t{1} << (top - 10)) - 1, dropped);
  return (x | ((x & dropped) + dropped)) & (dropped ^ -1);
}

Expr encodeBF16(Expr x) {
  Expr bits = x.bits();
  return select(isNaN(x), shiftInZeros(bits, 16) | 0x40, roundOff(bits, 16));
}

Expr decodeBF16(Expr bits) { return (bits << 16).fromBits(); }

Expr encodeF16(Expr x) {
  Expr size = abs(x);
  // Between 0.5 and 1, the spacing of f32 is that of f16's subnormals.
  Expr subnormal = (size + 0.5).bits() - x.like(0.5).bits();
  Expr normal = roundOff(size.bits() - kRebias, 13);
  Expr special = select(isNaN(x), 0x7e00, normal.like(0x7c00));
  Expr code =
      select(size < 0x1p-14, subnormal, select(size < 0x1p16, normal, special));
  return code | (shiftInZeros(x.bits(), 16) & 0x8000);
}

Expr decodeF16(Expr bits) {
  Expr size = bits & 0x7fff;
  Expr subnormal = (size.toFloat(32) * 0x1p-24).bits();
  Expr rebias = select(size < 0x7c00, kRebias, size.like(2 * kRebias));
  Expr code = select(size < 0x400, subnormal, (size << 13) + rebias);
  return (code | ((bits ^ size) << 16)).fromBits();
}

struct ExpandFloatCasts : impl::ExpandFloatCastsPassBase<ExpandFloatCasts> {
  using Base::Base;

  bool isNative(Type half) const {
    return nativeHalves || (nativeF16 && half.isF16());
  }

  /// A 16-bit float as an f32.
  Expr widen(Expr x) const {
    if (isNative(x.getElementType()))
      return x.toFloat(32);
    Expr bits = x.bits().toInteger(32);
    return x.getElementType().isF16() ? decodeF16(bits) : decodeBF16(bits);
  }

  /// An f32 as a 16-bit float.
  Expr narrow(Expr x, Type half) const {
    if (isNative(half))
      return x.convert<arith::TruncFOp>(half);
    Expr bits = half.isF16() ? encodeF16(x) : encodeBF16(x);
    return bits.toInteger(16).convert<arith::BitcastOp>(half);
  }

  Expr expand(Operation *op, Expr x, Type to) const {
    if (isa<arith::ExtFOp>(op))
      return widen(x).toFloat(to.getIntOrFloatBitWidth());
    if (isa<arith::FPToSIOp>(op))
      return widen(x).convert<arith::FPToSIOp>(to);
    if (isa<arith::FPToUIOp>(op))
      return widen(x).convert<arith::FPToUIOp>(to);
    if (isa<arith::TruncFOp>(op))
      return narrow(x.getWidth() == 64 ? narrowToOdd(x) : x, to);

    // An integer that an f32 does not hold overflows f16 however it rounds.
    bool isSigned = isa<arith::SIToFPOp>(op);
    if (to.isBF16())
      x = shortenToOdd(x, isSigned);
    Type f32 = Float32Type::get(to.getContext());
    return narrow(isSigned ? x.toFloat(32) : x.convert<arith::UIToFPOp>(f32),
                  to);
  }

  /// An f32 holds twice the bits of a half and more, so the first of these two
  /// roundings never decides the second.
  void computeInF32(Operation *op) const {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Expr x = widen({builder, op->getOperand(0)});
    Expr y = widen({builder, op->getOperand(1)});
    Expr wide = isa<arith::AddFOp>(op)   ? x + y
                : isa<arith::SubFOp>(op) ? x - y
                                         : x * y;
    op->getResult(0).replaceAllUsesWith(
        narrow(wide, getElementTypeOrSelf(op->getResult(0))).getValue());
    op->erase();
  }

  LogicalResult rewrite(Operation *op) const {
    if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op) && !nativeHalves &&
        isHalf(getElementTypeOrSelf(op->getResult(0)))) {
      computeInF32(op);
      return success();
    }
    if (!isa<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp, arith::UIToFPOp,
             arith::FPToSIOp, arith::FPToUIOp>(op))
      return success();
    Type from = getElementTypeOrSelf(op->getOperand(0));
    Type to = getElementTypeOrSelf(op->getResult(0));
    if (!isHalf(from) && !isHalf(to))
      return success();

    Type other = isHalf(from) ? to : from;
    bool isInteger = other.isInteger() && other.getIntOrFloatBitWidth() <= 64;
    auto shaped = dyn_cast<ShapedType>(op->getResult(0).getType());
    if (!(isInteger || other.isF32() || other.isF64()) ||
        (shaped && !shaped.hasStaticShape()))
      return op->emitOpError("cannot convert ")
             << op->getOperand(0).getType() << " to "
             << op->getResult(0).getType();
    if (auto truncate = dyn_cast<arith::TruncFOp>(op))
      if (auto mode = truncate.getRoundingmode();
          mode && mode != arith::RoundingMode::to_nearest_even)
        return op->emitOpError("can only round to nearest even");

    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Expr expanded = expand(op, {builder, op->getOperand(0)}, to);
    op->getResult(0).replaceAllUsesWith(expanded.getValue());
    op->erase();
    return success();
  }

  void runOnOperation() override {
    auto visit = [&](Operation *op) -> WalkResult { return rewrite(op); };
    if (getOperation()->walk(visit).wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
} // namespace heddle::expansion
