//===- StageCopies.h - One tensor on several stages -------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_STAGECOPIES_H
#define HEDDLE_TRANSFORMS_COLL_STAGECOPIES_H

#include "StageRoles.h"

#include <deque>

namespace heddle::coll {

/// Knows the value that stands for a tensor on each stage that has it, and
/// brings it to others. A tensor that depends on no stage is on all of them.
class StageCopies {
public:
  using Stages = llvm::SmallVector<StageAttr, 2>;

  /// Of the tensors that a move could carry at equal cost, which it does.
  enum class Prefer : uint8_t {
    /// The one that is asked for.
    Latest,
    /// The one that it is made from, which may have more uses over there.
    Earliest
  };

  StageCopies(const StageRoles &roles, llvm::ArrayRef<int64_t> typical)
      : roles(roles), typical(typical) {}

  /// Records where `value` is made. Values come in the function's order.
  void define(mlir::Value value, StageAttr stage);

  /// The stage where it is made; or null.
  StageAttr getHome(mlir::Value value) const;
  /// That, and then those that it has come to.
  Stages getStages(mlir::Value value) const;
  bool isOn(mlir::Value value, StageAttr stage) const;

  /// Moves `value` to `stage`, unless it is there; or moves what it is made
  /// from, and repeats the light ops between.
  mlir::Value bring(mlir::Value value, StageAttr stage, Prefer prefer);

  /// Runs `op` also on a stage that has all of its operands.
  void repeat(mlir::Operation *op, StageAttr stage);

private:
  struct Tensor {
    /// The first is the original. The others follow its op directly.
    llvm::SmallVector<std::pair<StageAttr, mlir::Value>, 1> copies;
    unsigned position;

    mlir::Value getOriginal() const { return copies.front().second; }
  };

  /// Null if it is not there.
  mlir::Value find(mlir::Value value, StageAttr stage) const;
  void add(mlir::Value original, StageAttr stage, mlir::Value copy);
  double getCost(const Tensor &tensor) const;
  bool isRepeatable(const Tensor &tensor) const;
  /// The ops to repeat on `stage`, from the last, so that the least must move.
  llvm::SmallVector<mlir::Operation *>
  findCut(mlir::Value value, StageAttr stage, Prefer prefer) const;
  void move(mlir::Value value, StageAttr stage);

  const StageRoles &roles;
  llvm::ArrayRef<int64_t> typical;
  std::deque<Tensor> storage;
  mlir::DenseMap<mlir::Value, Tensor *> tensors;
};

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_STAGECOPIES_H
