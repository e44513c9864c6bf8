//===- Pullbacks.h - The gradient of each op that computes ------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_GRAPH_PULLBACKS_H
#define HEDDLE_TRANSFORMS_GRAPH_PULLBACKS_H

#include "TensorBuilder.h"

namespace heddle::graph {

/// The cotangents of one backward pass, as sums that grow. A sum of 16-bit
/// floats is kept in `f32`, and rounded when it is read.
class Cotangents {
public:
  /// If `ordered`, so are the scatters that this builds.
  Cotangents(TensorBuilder &b, bool ordered, bool hasMesh)
      : b(b), ordered(ordered), hasMesh(hasMesh) {}

  /// The tensors that a gradient may flow through.
  llvm::DenseSet<mlir::Value> active;

  /// Adds a term of the type of `tensor`, or of its working type.
  void add(mlir::Value tensor, mlir::Value term);

  bool has(mlir::Value tensor) const { return sums.contains(tensor); }
  /// The finished sum, which is zeros if nothing was added.
  mlir::Value get(mlir::Value tensor);

  /// Passes the sum for `result` on to `source`, which equals it.
  void forward(mlir::Value result, mlir::Value source) {
    add(source, sums.lookup(result));
  }

  /// On a mesh, places a term for `tensor` as that is.
  mlir::Value follow(mlir::Value term, mlir::Value tensor);

  /// Adds to the cotangents of the active operands of `op`.
  mlir::LogicalResult pullBack(RuleOpInterface op);

private:
  void addAt(mlir::Value tensor, mlir::Value terms, mlir::ValueRange indices);

  void pullBack(ReduceOp op, mlir::Value g);
  void pullBack(ContractOp op, mlir::Value g);
  void pullBack(GatherOp op, mlir::Value g);
  void pullBack(ScatterOp op, mlir::Value g);
  void pullBack(ViewOp op, mlir::Value g);
  void pullBack(ReshapeOp op, mlir::Value g);
  void pullBack(PadOp op, mlir::Value g);
  void pullBackSet(ScatterOp op, mlir::Value g);
  void pullBackExtreme(ScatterOp op, mlir::Value g);

  TensorBuilder &b;
  bool ordered, hasMesh;
  llvm::DenseMap<mlir::Value, mlir::Value> sums;
};

} // namespace heddle::graph

#endif // HEDDLE_TRANSFORMS_GRAPH_PULLBACKS_H
