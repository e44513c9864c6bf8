//===- Tensors.h - The formula of each tensor so far ------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_FUSION_TENSORS_H
#define HEDDLE_TRANSFORMS_FUSION_TENSORS_H

#include "Schedule.h"
#include "heddle/Analysis/Memories.h"

namespace heddle::fusion {

/// Keeps formulas, and stores a tensor whenever its formula will not do.
class Tensors {
public:
  using Value = mlir::Value;

  explicit Tensors(Schedule &schedule) : schedule(schedule) {}

  const Formula &operator[](Value tensor) const { return formulas.at(tensor); }
  void set(Value tensor, Formula formula) {
    formulas[tensor] = std::move(formula);
  }
  void forget(Value tensor) { formulas.erase(tensor); }

  /// A load of all of a new buffer for `tensor`. Its strides are row-major
  /// unless given.
  Formula allocate(Value tensor, std::optional<Sizes> strides = std::nullopt);
  /// Stores `tensor` where `place` loads from.
  void copy(Value tensor, const Formula &place, const llvm::Twine &why);
  /// A new buffer with the tensor's elements, for an op to change in place.
  Formula duplicate(Value tensor);
  /// Stores `tensor` in the order that suits its formula, and from now on loads
  /// it. With `onlyIfFree`, it does so only where that takes no launch.
  bool store(Value tensor, const llvm::Twine &why, bool onlyIfFree = false);
  /// The same in row-major order, after which any one op can read it.
  void storeRowMajor(Value tensor, const llvm::Twine &why);
  /// A load of `tensor` with one loop for each dimension and no bounds.
  Formula getStrided(Value tensor, const llvm::Twine &why);
  /// A span that loads the tensor's elements in row-major order.
  Formula getSpan(Value tensor, const llvm::Twine &why);

  /// Applies a view, a reshape or a pad.
  Formula rearrange(Value tensor, llvm::function_ref<bool(Formula &)> change);

  /// The formulas of some operands of `op` in the loops of its rule's factors.
  /// It gives the index of each one's term in `roots`.
  Formula combine(graph::RuleOpInterface op, ArrayRef<unsigned> operands,
                  SmallVector<unsigned, 2> &roots);

  /// Appends a store of `nest`'s last term to where `place` loads from.
  static bool addStore(Formula &nest, Formula place);

  Schedule &schedule;

private:
  Formula allocate(graph::TensorType type, mlir::StringAttr memory,
                   Sizes strides);
  Group getCopy(Value tensor, Formula nest, const llvm::Twine &why);

  llvm::DenseMap<Value, Formula> formulas;
};

/// Views a tensor in the loops of a rule's factors.
bool embed(Formula &formula, ArrayRef<Size> shape, ArrayRef<int> factors,
           ArrayRef<Size> extents);

} // namespace heddle::fusion

#endif // HEDDLE_TRANSFORMS_FUSION_TENSORS_H
