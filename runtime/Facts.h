//===- Facts.h - What holds of a tensor argument --------------------------===//

#ifndef HEDDLE_RUNTIME_FACTS_H
#define HEDDLE_RUNTIME_FACTS_H

#include "heddle-c/Runtime.h"

#include <span>

namespace heddle::runtime {

/// The bytes from a tensor's lowest element to its highest.
struct ByteRange {
  uintptr_t begin = 0, end = 0;

  bool empty() const { return begin == end; }
  bool overlaps(ByteRange other) const {
    return begin < other.end && other.begin < end;
  }
};

constexpr bool isElementSize(int bits) {
  return bits == 8 || bits == 16 || bits == 32 || bits == 64;
}

/// Why no kernel can take `tensor`, or null. The functions below take only
/// tensors that pass.
const char *findFlaw(const HeddleTensor &tensor);

bool isEmpty(const HeddleTensor &tensor);

ByteRange byteRange(const HeddleTensor &tensor);

/// Whether no address depends on the stride of `dim`.
bool hasFreeStride(const HeddleTensor &tensor, int dim);

int chooseUnitDim(const HeddleTensor &tensor);

/// All facts but `distinct`, if `unitDim` is taken as the unit dimension.
HeddleFacts findLayoutFacts(const HeddleTensor &tensor, int unitDim);

/// Whether two of its elements might share an address.
bool mayOverlapItself(const HeddleTensor &tensor);

/// Whether they take turns in memory without meeting, as two columns of a
/// matrix do.
bool areInterleaved(const HeddleTensor &first, const HeddleTensor &second);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_FACTS_H
