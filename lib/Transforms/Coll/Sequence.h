//===- Sequence.h - A new order for a block's ops ---------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_SEQUENCE_H
#define HEDDLE_TRANSFORMS_COLL_SEQUENCE_H

#include "mlir/IR/Operation.h"

#include <queue>

namespace heddle::coll {

/// Indices of ops, from the lowest.
using IndexQueue =
    std::priority_queue<unsigned, std::vector<unsigned>, std::greater<>>;

/// Lists a block's ops anew, each after those that it reads, so no order that
/// it gives can change a result. Moving ops one by one and asking the block for
/// their order would take quadratic time.
class Sequence {
public:
  using Operation = mlir::Operation;

  /// An op that `isFree` keeps no other from being ready once it is ready.
  Sequence(mlir::Block &block, llvm::function_ref<bool(Operation *)> isFree);

  /// The ops in their old order, and the index of one in that.
  llvm::ArrayRef<Operation *> getOps() const { return ops; }
  unsigned getIndex(Operation *op) const { return get(op).index; }

  bool isPlaced(Operation *op) const { return get(op).isPlaced; }
  /// Whether all that `op` still lacks is free.
  bool isReady(Operation *op) const { return !get(op).lacks; }
  /// The first op that is ready, and neither placed nor taken yet; or null.
  Operation *takeReady();

  /// Appends `op`, after whatever it still lacks.
  void place(Operation *op);
  /// Places the rest, and reorders the block.
  void commit();

private:
  struct State {
    unsigned index = 0, lacks = 0;
    bool isFree = false, isPlaced = false, isAtHand = false;
  };

  const State &get(Operation *op) const { return states.find(op)->second; }
  /// Tells the readers of `op` that they need not wait for it.
  void provide(Operation *op);

  std::vector<Operation *> ops, order;
  llvm::DenseMap<Operation *, State> states;
  IndexQueue ready;
};

/// Moves each op that comes after a reader of it up to that reader.
void hoistOperands(mlir::Block &block);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_SEQUENCE_H
