//===- LocalSymbols.h - The symbols of one rank's function ------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_LOCALSYMBOLS_H
#define HEDDLE_TRANSFORMS_COLL_LOCALSYMBOLS_H

#include "Resharder.h"

namespace heddle::coll {

/// Gives `function` a symbol for each coordinate, and replaces the symbols that
/// its splits bind by the extents that they stand for.
mlir::FailureOr<Rank> addCoordinates(mlir::func::FuncOp function);

} // namespace heddle::coll

#endif // HEDDLE_TRANSFORMS_COLL_LOCALSYMBOLS_H
