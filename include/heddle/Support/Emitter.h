//===- Emitter.h - Arithmetic that reads as formulas ------------*- C++ -*-===//

#ifndef HEDDLE_SUPPORT_EMITTER_H
#define HEDDLE_SUPPORT_EMITTER_H

#include "Tile/Tile.h"

#include "mlir/IR/Builders.h"

#include <variant>

namespace heddle {

/// Builds integer arithmetic and control flow on scalars, vectors or tiles,
/// folding as it goes. The right operand of a binary op may be a number.
class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  using Value = mlir::Value;
  using ValueRange = mlir::ValueRange;
  using Operand = std::variant<Value, int64_t>;
  using Values = llvm::SmallVector<Value>;

  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// Inserts before `op`, at its location.
  explicit Emitter(mlir::Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  /// `value` in each element of an integer or float `type`.
  Value constant(mlir::Type type, int64_t value);
  Value constant(mlir::Type type, mlir::TypedAttr element);
  Value i1(bool value) { return constant(getI1Type(), value ? -1 : 0); }
  Value i32(int64_t value) { return constant(getI32Type(), value); }
  Value i64(int64_t value) { return constant(getI64Type(), value); }

  Value add(Value lhs, Operand rhs);
  Value sub(Value lhs, Operand rhs);
  Value mul(Value lhs, Operand rhs);
  Value udiv(Value lhs, Operand rhs);
  Value urem(Value lhs, Operand rhs);
  Value smin(Value lhs, Operand rhs);
  Value smax(Value lhs, Operand rhs);
  Value bitAnd(Value lhs, Operand rhs);
  Value bitOr(Value lhs, Operand rhs);
  Value bitXor(Value lhs, Operand rhs);
  /// Shifts left, or for a negative `amount` right, filling with zeros.
  Value shift(Value value, int amount);

  Value eq(Value lhs, Operand rhs);
  Value slt(Value lhs, Operand rhs);
  Value sge(Value lhs, Operand rhs);
  Value ult(Value lhs, Operand rhs);
  Value select(Value condition, Value whenTrue, Value whenFalse);

  /// Truncates integers to `width` bits, or extends them with zeros.
  Value resize(Value value, unsigned width);
  Value bitcast(Value value, mlir::Type element);
  /// The bits of a scalar or an LLVM vector, as any `type` of their size.
  Value reinterpret(Value value, mlir::Type type);
  /// Calls one of LLVM's intrinsics.
  Value intrinsic(llvm::StringRef name, mlir::Type result, ValueRange operands);

  /// `scalar` in the shape of `like`, which is a tile or a scalar.
  Value splatLike(Value scalar, mlir::Type like);
  /// Each element's coordinate on each dimension of a tile like `like`, as i64.
  Values coordinates(mlir::Type like);

  /// Elements of an LLVM vector.
  Value extract(Value vector, unsigned index);
  Values unpack(Value vector);
  Value pack(ValueRange elements);

  /// `lhs` and `rhs` as a reduction combines them, and the value that changes
  /// nothing in doing so.
  Value combine(tile::Combiner kind, Value lhs, Value rhs);
  Value identity(tile::Combiner kind, mlir::Type type);

  /// `acc + lhs * rhs`, with one rounding.
  Value multiplyAdd(Value lhs, Value rhs, Value acc);

  /// Converts an operand of a dot to its accumulator's `element` type.
  Value widen(Value value, mlir::Type element, bool isUnsigned);

  /// A branch. Only one side is built if the condition is a constant.
  void when(Value condition, llvm::function_ref<void()> body);
  void when(Value condition, llvm::function_ref<void()> whenTrue,
            llvm::function_ref<void()> whenFalse);
  Values choose(Value condition, llvm::function_ref<Values()> whenTrue,
                llvm::function_ref<Values()> whenFalse);

  /// A loop in which `body` maps the index and the carried values to the next.
  Values loop(Value lower, Operand upper, int64_t step, ValueRange initial,
              llvm::function_ref<Values(Value, ValueRange)> body);
  /// A loop that carries nothing.
  void loop(Value lower, Operand upper, int64_t step,
            llvm::function_ref<void(Value)> body);

private:
  Value valueOf(Operand operand, mlir::Type type);

  template <typename Op>
  Value binary(Value lhs, Operand rhs);

  Value compare(mlir::arith::CmpIPredicate predicate, Value lhs, Operand rhs);
};

} // namespace heddle

#endif // HEDDLE_SUPPORT_EMITTER_H
