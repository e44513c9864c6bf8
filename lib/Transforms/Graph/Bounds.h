//===- Bounds.h - How large sizes and indices are ---------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_GRAPH_BOUNDS_H
#define HEDDLE_TRANSFORMS_GRAPH_BOUNDS_H

#include "Graph/Size.h"

namespace heddle::graph {

/// No count of elements, stride or index may be larger, so that sums of a few,
/// and their counts of bytes, cannot overflow.
constexpr int64_t kMaxMagnitude = int64_t{1} << 56;

/// The value of a size without coordinates, unless a step on the way to it
/// overflows.
std::optional<int64_t> evaluateExactly(const Size &size,
                                       llvm::ArrayRef<int64_t> symbols);

/// Whether the linear `index` lies in [0, `extent`) at each coordinate of
/// `shape`: for these values of the symbols, or provably for all.
bool isInside(const Size &index, llvm::ArrayRef<Size> shape, const Size &extent,
              llvm::ArrayRef<int64_t> symbols);
bool isAlwaysInside(const Size &index, llvm::ArrayRef<Size> shape,
                    const Size &extent);

} // namespace heddle::graph

#endif // HEDDLE_TRANSFORMS_GRAPH_BOUNDS_H
