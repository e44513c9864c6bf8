//===- Indices.h - How a tile of indices varies -----------------*- C++ -*-===//

#ifndef HEDDLE_ANALYSIS_INDICES_H
#define HEDDLE_ANALYSIS_INDICES_H

#include "heddle/Analysis/Views.h"

namespace heddle {

/// Whether `tile` is provably the same all along `axis`.
bool isUniform(mlir::Value tile, unsigned axis);

/// Whether the i64 `index` provably rises by one with each step along `axis`.
bool isConsecutive(mlir::Value index, unsigned axis);

/// What is known of a gather or a scatter. If its indices name neighbours in
/// memory along some dimension of the tile, then each row is a window, and
/// these are the facts of them all. Otherwise there is no `innerDim`.
WindowFacts getRowFacts(mlir::Value view, mlir::ValueRange indices);

} // namespace heddle

#endif // HEDDLE_ANALYSIS_INDICES_H
