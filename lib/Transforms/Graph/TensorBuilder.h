//===- TensorBuilder.h - Graph ops that infer their types -------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_GRAPH_TENSORBUILDER_H
#define HEDDLE_TRANSFORMS_GRAPH_TENSORBUILDER_H

#include "../Math/Expr.h"

#include "Graph/Graph.h"

namespace heddle::graph {

using expansion::Expr;

/// The type in which arithmetic on `element` is done.
mlir::Type getWorkingType(mlir::Type element);

/// A scalar float, converted to another kind of float.
Expr convert(Expr x, mlir::Type type);

/// Erases the ops of a map's body that its result does not need.
void eraseDeadScalars(MapOp map);

class TensorBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Value = mlir::Value;
  using ValueRange = mlir::ValueRange;
  using Shape = llvm::ArrayRef<Size>;
  using Body = llvm::function_ref<Expr(llvm::ArrayRef<Expr>)>;

  /// Inserts before `op`, at its location.
  explicit TensorBuilder(mlir::Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  /// While `body` runs, this builder inserts into the map.
  MapOp map(const llvm::Twine &name, Shape shape, ValueRange inputs, Body body);
  MapOp map(const llvm::Twine &name, ValueRange inputs, Body body) {
    return map(name, getShape(inputs.front()), inputs, body);
  }

  Value constant(Shape shape, mlir::TypedAttr element);
  Value zeros(Shape shape, mlir::Type element) {
    return constant(shape, getZeroAttr(element));
  }
  Value index(Shape shape, const Size &value);

  /// Converts floats; `widen` converts them to their working type.
  Value convert(Value tensor, mlir::Type element);
  Value widen(Value tensor) {
    return convert(tensor, getWorkingType(getElement(tensor)));
  }

  Value view(Value source, Shape shape, llvm::ArrayRef<Size> indices);
  Value reshape(Value source, Shape shape);
  Value pad(Value source, Shape shape, llvm::ArrayRef<Size> low);
  /// Swaps the last two dimensions.
  Value transpose(Value source);

  /// Sums in the working type, and leaves the result in it.
  Value sum(Value source, llvm::ArrayRef<int32_t> dims);
  Value contract(Value lhs, Value rhs, bool tf32);
  Value gather(Value source, Shape shape, ValueRange indices);
  Value scatter(Combiner kind, Value values, Value into, ValueRange indices,
                bool ordered);
};

} // namespace heddle::graph

#endif // HEDDLE_TRANSFORMS_GRAPH_TENSORBUILDER_H
