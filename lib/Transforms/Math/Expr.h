//===- Expr.h - Arithmetic on IR values, as formulas ------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_MATH_EXPR_H
#define HEDDLE_TRANSFORMS_MATH_EXPR_H

#include "Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Builders.h"

#include <limits>

namespace heddle::expansion {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A scalar, tensor or vector on which each C++ operator builds one op. Numbers
/// become constants of the other operand's type. Integers wrap, and compare and
/// shift as signed. Floats compare as ordered, so even `!=` is false for NaN.
class Expr {
public:
  Expr(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}

  mlir::Value getValue() const { return value; }
  mlir::Type getElementType() const;
  unsigned getWidth() const { return getElementType().getIntOrFloatBitWidth(); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(getElementType()); }

  /// The number of stored bits in a float's significand.
  int getFractionBits() const;
  int getExponentBias() const;

  template <typename Op, typename... Args>
  Expr build(Args... args) const {
    return {*builder, Op::create(*builder, args...)};
  }

  /// `number`, with this value's type.
  Expr like(Expr number) const { return number; }
  Expr like(double number) const;
  Expr like(int64_t number) const;
  Expr like(int number) const { return like(int64_t{number}); }

  /// Applies a cast op, keeping the shape.
  template <typename Op>
  Expr convert(mlir::Type element) const {
    return build<Op>(tile::withElement(value.getType(), element), value);
  }

  /// Converts a float, or a signed integer.
  Expr toFloat(unsigned width) const;
  /// Truncates or zero-extends an integer.
  Expr toInteger(unsigned width) const;
  /// A float's bits as an integer, and back for f32 and f64.
  Expr bits() const;
  Expr fromBits() const;

private:
  mlir::Type getFloatType(unsigned width) const;

  mlir::ImplicitLocOpBuilder *builder;
  mlir::Value value;
};

namespace detail {
using namespace mlir::arith;

/// The operands of an op, of which at least one is an `Expr`.
template <typename A, typename B>
concept Operands = std::same_as<A, Expr> || std::same_as<B, Expr>;

template <typename A, typename B>
std::pair<Expr, Expr> unify(A a, B b) {
  if constexpr (std::same_as<A, Expr>)
    return {a, a.like(b)};
  else
    return {b.like(a), b};
}

template <typename IntOp, typename FloatOp = IntOp, typename A, typename B>
Expr binary(A a, B b) {
  auto [x, y] = unify(a, b);
  return x.isFloat() ? x.template build<FloatOp>(x.getValue(), y.getValue())
                     : x.template build<IntOp>(x.getValue(), y.getValue());
}

Expr compare(CmpIPredicate onIntegers, CmpFPredicate onFloats, Expr a, Expr b);
} // namespace detail

#define HEDDLE_BINARY(NAME, ...)                                               \
  template <typename A, typename B>                                            \
    requires detail::Operands<A, B>                                            \
  Expr NAME(A a, B b) {                                                        \
    using namespace mlir::arith;                                               \
    return detail::binary<__VA_ARGS__>(a, b);                                  \
  }
HEDDLE_BINARY(operator+, AddIOp, AddFOp)
HEDDLE_BINARY(operator-, SubIOp, SubFOp)
HEDDLE_BINARY(operator*, MulIOp, MulFOp)
HEDDLE_BINARY(operator/, DivFOp)
HEDDLE_BINARY(operator&, AndIOp)
HEDDLE_BINARY(operator|, OrIOp)
HEDDLE_BINARY(operator^, XOrIOp)
HEDDLE_BINARY(operator<<, ShLIOp)
HEDDLE_BINARY(operator>>, ShRSIOp)
HEDDLE_BINARY(shiftInZeros, ShRUIOp)
HEDDLE_BINARY(copySign, mlir::math::CopySignOp)
#undef HEDDLE_BINARY

#define HEDDLE_COMPARISON(NAME, INT, FLOAT)                                    \
  template <typename B>                                                        \
  Expr NAME(Expr a, B b) {                                                     \
    return detail::compare(detail::CmpIPredicate::INT,                         \
                           detail::CmpFPredicate::FLOAT, a, a.like(b));        \
  }
HEDDLE_COMPARISON(operator==, eq, OEQ)
HEDDLE_COMPARISON(operator!=, ne, ONE)
HEDDLE_COMPARISON(operator<, slt, OLT)
HEDDLE_COMPARISON(operator>, sgt, OGT)
HEDDLE_COMPARISON(operator>=, sge, OGE)
#undef HEDDLE_COMPARISON

Expr operator-(Expr x);
Expr abs(Expr x);
Expr sqrt(Expr x);
Expr floor(Expr x);
Expr roundEven(Expr x);
Expr isNaN(Expr x);

template <typename B, typename C>
Expr fma(Expr a, B b, C c) {
  return a.build<mlir::math::FmaOp>(a.getValue(), a.like(b).getValue(),
                                    a.like(c).getValue());
}

template <typename A, typename B>
Expr select(Expr condition, A ifTrue, B ifFalse) {
  auto [a, b] = detail::unify(ifTrue, ifFalse);
  return condition.build<mlir::arith::SelectOp>(condition.getValue(),
                                                a.getValue(), b.getValue());
}

/// An f64 as an f32, rounded to odd: if it is inexact its last bit is set, so
/// that it never looks like a tie to a second rounding.
Expr narrowToOdd(Expr x);

/// Drops the low `count` bits, rounding to nearest even.
Expr roundOff(Expr bits, int count);

/// Evaluates by Horner's rule. The constant term comes first.
Expr polynomial(Expr x, llvm::ArrayRef<double> coefficients);

/// The same, with the coefficients that suit the type of `x`.
Expr polynomial(Expr x, llvm::ArrayRef<double> forF32,
                llvm::ArrayRef<double> forF64);

} // namespace heddle::expansion

#endif // HEDDLE_TRANSFORMS_MATH_EXPR_H
