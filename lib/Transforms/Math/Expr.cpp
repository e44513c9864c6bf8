//===- Expr.cpp - Arithmetic on IR values, written as formulas ------------===//

#include "Expr.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace heddle::expansion {

Type Expr::getElementType() const { return getElementTypeOrSelf(value); }

int Expr::getFractionBits() const {
  auto type = cast<FloatType>(getElementType());
  return static_cast<int>(type.getFPMantissaWidth()) - 1;
}

int Expr::getExponentBias() const {
  auto type = cast<FloatType>(getElementType());
  return APFloat::semanticsMaxExponent(type.getFloatSemantics());
}

Type Expr::getFloatType(unsigned width) const {
  assert((width == 32 || width == 64) && "arithmetic is in f32 or f64");
  return width == 32 ? builder->getF32Type() : builder->getF64Type();
}

static Expr splat(Expr like, TypedAttr element) {
  if (auto shaped = dyn_cast<ShapedType>(like.getValue().getType()))
    element = DenseElementsAttr::get(shaped, Attribute(element));
  return like.build<arith::ConstantOp>(element);
}

Expr Expr::like(double number) const {
  return splat(*this, FloatAttr::get(getElementType(), number));
}

Expr Expr::like(int64_t number) const {
  if (isFloat())
    return like(static_cast<double>(number));
  APInt wrapped = APInt(64, number).sextOrTrunc(getWidth());
  return splat(*this, IntegerAttr::get(getElementType(), wrapped));
}

Expr Expr::toFloat(unsigned width) const {
  Type type = getFloatType(width);
  if (!isFloat())
    return convert<arith::SIToFPOp>(type);
  if (width == getWidth())
    return *this;
  return width > getWidth() ? convert<arith::ExtFOp>(type)
                            : convert<arith::TruncFOp>(type);
}

Expr Expr::toInteger(unsigned width) const {
  if (width == getWidth())
    return *this;
  Type type = builder->getIntegerType(width);
  return width > getWidth() ? convert<arith::ExtUIOp>(type)
                            : convert<arith::TruncIOp>(type);
}

Expr Expr::bits() const {
  return convert<arith::BitcastOp>(builder->getIntegerType(getWidth()));
}

Expr Expr::fromBits() const {
  return convert<arith::BitcastOp>(getFloatType(getWidth()));
}

Expr detail::compare(CmpIPredicate onIntegers, CmpFPredicate onFloats, Expr a,
                     Expr b) {
  return a.isFloat() ? a.build<CmpFOp>(onFloats, a.getValue(), b.getValue())
                     : a.build<CmpIOp>(onIntegers, a.getValue(), b.getValue());
}

Expr operator-(Expr x) { return x.build<arith::NegFOp>(x.getValue()); }
Expr abs(Expr x) { return x.build<math::AbsFOp>(x.getValue()); }
Expr sqrt(Expr x) { return x.build<math::SqrtOp>(x.getValue()); }
Expr floor(Expr x) { return x.build<math::FloorOp>(x.getValue()); }
Expr roundEven(Expr x) { return x.build<math::RoundEvenOp>(x.getValue()); }

Expr isNaN(Expr x) {
  return x.build<arith::CmpFOp>(arith::CmpFPredicate::UNO, x.getValue(),
                                x.getValue());
}

Expr narrowToOdd(Expr x) {
  Expr nearest = x.toFloat(32);
  Expr back = nearest.toFloat(64);
  Expr towardZero = nearest.bits() - (abs(back) > abs(x)).toInteger(32);
  return (towardZero | (back != x).toInteger(32)).fromBits();
}

Expr roundOff(Expr bits, int count) {
  Expr odd = shiftInZeros(bits, count) & 1;
  return shiftInZeros(bits + ((1 << (count - 1)) - 1) + odd, count);
}

Expr polynomial(Expr x, ArrayRef<double> coefficients) {
  Expr sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}

Expr polynomial(Expr x, ArrayRef<double> forF32, ArrayRef<double> forF64) {
  return polynomial(x, x.getWidth() == 32 ? forF32 : forF64);
}

} // namespace heddle::expansion
