//===- Starts.h - Building collectives and transfers ------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_STARTS_H
#define HEDDLE_TRANSFORMS_COLL_STARTS_H

#include "Coll/Coll.h"

namespace heddle::coll {

/// Starts that agree on this differ only in their tensors.
using Route = std::pair<mlir::OperationName, mlir::Attribute>;
Route getRoute(StartOpInterface start);

/// Waits for a start of one tensor, and gives that.
mlir::Value waitFor(mlir::OpBuilder &builder, mlir::Operation *start);

/// Starts a collective that gives an `output`, and waits for it.
template <typename Op>
mlir::Value communicate(mlir::ImplicitLocOpBuilder &b, mlir::Value input,
                        mlir::Type output, AxesRef axes,
                        const llvm::Twine &cause) {
  return waitFor(b,
                 Op::create(b, PendingType::get(b.getContext(), output), input,
                            toArray(b.getContext(), axes), cause.str()));
}

/// Starts to move `inputs` as `model` moves its own, and gives `outputs`.
StartOpInterface startLike(mlir::OpBuilder &builder, StartOpInterface model,
                           mlir::ValueRange inputs, mlir::TypeRange outputs);

/// Replaces starts on one route by one like the first, which starts before
/// `begin` and is waited for before `end`.
StartOpInterface mergeStarts(llvm::ArrayRef<StartOpInterface> starts,
                             mlir::Operation *begin, mlir::Operation *end);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_STARTS_H
