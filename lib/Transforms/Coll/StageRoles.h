//===- StageRoles.h - Which tensors stay, and which travel ------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_STAGEROLES_H
#define HEDDLE_TRANSFORMS_COLL_STAGEROLES_H

#include "Stages.h"

namespace heddle::coll {

/// Where an op's operands are on different stages, those of the later role
/// stay.
enum class Role : uint8_t {
  /// On no stage, and made of constants and scalar arguments.
  Constant,
  /// On no stage.
  Input,
  /// One element, or a broadcast of it.
  Scalar,
  Activation,
  /// A tensor that was put on a stage, its gradient, or a light op on those.
  Weight
};

/// Whether `op` is cheap enough to run on both sides of a border.
bool isCheapToRepeat(mlir::Operation *op);

/// What can be told of a function's values before any has to move.
class StageRoles {
public:
  explicit StageRoles(mlir::func::FuncOp function);

  Role operator[](mlir::Value value) const { return roles.lookup(value); }

  /// The stage of the first weight that `op`, or anything computed from it,
  /// meets; or null. This tells a forward pass from a backward one.
  StageAttr getDestination(mlir::Operation *op) const {
    return destinations.lookup(op).stage;
  }

private:
  struct Destination {
    StageAttr stage;
    /// The position of the op that needs it.
    unsigned position = UINT_MAX;
  };

  void define(mlir::Value value, Role role, StageAttr stage);
  void infer(mlir::Operation *op);
  /// The stage that `op` is tied to by itself; or null.
  StageAttr findAnchor(mlir::Operation *op) const;

  mlir::DenseMap<mlir::Value, Role> roles;
  mlir::DenseMap<mlir::Value, StageAttr> weights;
  mlir::DenseMap<mlir::Operation *, Destination> destinations;
};

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_STAGEROLES_H
