//===- Facts.cpp - What holds of a tensor argument ------------------------===//

#include "Facts.h"

#include <algorithm>
#include <cstdlib>

namespace heddle::runtime {

static int64_t elementBytes(const HeddleTensor &tensor) {
  return tensor.elementBits / 8;
}

const char *findFlaw(const HeddleTensor &tensor) {
  if (tensor.rank < 0 || tensor.rank > HEDDLE_MAX_RANK)
    return "has a rank outside 0 to 16";
  if (!isElementSize(tensor.elementBits))
    return "has elements that are not of 8, 16, 32 or 64 bits";
  for (int dim = 0; dim < tensor.rank; ++dim)
    if (tensor.shape[dim] < 0)
      return "has a negative extent";
  if (isEmpty(tensor))
    return nullptr;

  if (!tensor.data)
    return "has no memory behind it";
  if (uintptr_t(tensor.data) & (elementBytes(tensor) - 1))
    return "has elements that are not aligned to their size";
  // Floating point cannot overflow here, and the limit need not be exact.
  double reach = 0;
  for (int dim = 0; dim < tensor.rank; ++dim)
    reach +=
        std::abs(double(tensor.strides[dim])) * double(tensor.shape[dim] - 1);
  return reach < 0x1p57 ? nullptr : "has strides that reach outside memory";
}

bool isEmpty(const HeddleTensor &tensor) {
  return std::count(tensor.shape, tensor.shape + tensor.rank, 0) > 0;
}

ByteRange byteRange(const HeddleTensor &tensor) {
  if (isEmpty(tensor))
    return {};
  int64_t low = 0, high = 1;
  for (int dim = 0; dim < tensor.rank; ++dim) {
    int64_t reach = tensor.strides[dim] * (tensor.shape[dim] - 1);
    (reach < 0 ? low : high) += reach;
  }
  auto base = uintptr_t(tensor.data);
  return {base + low * elementBytes(tensor),
          base + high * elementBytes(tensor)};
}

bool hasFreeStride(const HeddleTensor &tensor, int dim) {
  return tensor.shape[dim] == 1 || isEmpty(tensor);
}

int chooseUnitDim(const HeddleTensor &tensor) {
  int last = tensor.rank - 1;
  if (last < 0 || hasFreeStride(tensor, last))
    return last;
  int fallback = -1;
  for (int dim = last; dim >= 0; --dim) {
    if (tensor.strides[dim] != 1)
      continue;
    if (tensor.shape[dim] > 1)
      return dim;
    // A transposed matrix keeps its code when it shrinks to one row.
    fallback = std::max(fallback, dim);
  }
  return fallback;
}

HeddleFacts findLayoutFacts(const HeddleTensor &tensor, int unitDim) {
  int64_t size = elementBytes(tensor);
  bool empty = isEmpty(tensor);
  ByteRange range = byteRange(tensor);

  HeddleFacts facts = {};
  facts.unitDim = int8_t(unitDim);
  facts.aligned = empty || uintptr_t(tensor.data) % 16 == 0;
  facts.whole = unitDim >= 0 && tensor.shape[unitDim] % 16 * size % 16 == 0;
  facts.mappable = unitDim >= 0 && tensor.rank <= 5 && !empty;
  facts.small = range.end - range.begin <= uint64_t(INT32_MAX);
  for (int dim = 0; dim < tensor.rank; ++dim) {
    facts.small &= tensor.shape[dim] <= INT32_MAX;
    facts.mappable &= tensor.shape[dim] <= int64_t(1) << 30;
    if (dim == unitDim || empty || tensor.shape[dim] == 1)
      continue;
    int64_t stride = tensor.strides[dim] * size;
    facts.aligned &= stride % 16 == 0;
    facts.small &= stride >= 0;
    facts.mappable &= stride >= 0 && stride < int64_t(1) << 40;
  }
  facts.mappable &= facts.aligned;
  return facts;
}

bool mayOverlapItself(const HeddleTensor &tensor) {
  if (isEmpty(tensor))
    return false;
  // Each stride must step over all that the smaller ones reach.
  for (int dim = 0; dim < tensor.rank; ++dim) {
    if (tensor.shape[dim] == 1)
      continue;
    int64_t stride = std::abs(tensor.strides[dim]), reach = 0;
    for (int other = 0; other < tensor.rank; ++other)
      if (other != dim && tensor.shape[other] > 1 &&
          std::abs(tensor.strides[other]) <= stride)
        reach += std::abs(tensor.strides[other]) * (tensor.shape[other] - 1);
    if (stride <= reach)
      return true;
  }
  return false;
}

/// A range that holds all its bytes once multiples of `period` are taken off.
static ByteRange fold(HeddleTensor tensor, int64_t period) {
  for (int dim = 0; dim < tensor.rank; ++dim)
    if (tensor.shape[dim] > 1 &&
        tensor.strides[dim] * elementBytes(tensor) % period == 0)
      tensor.shape[dim] = 1;
  return byteRange(tensor);
}

bool areInterleaved(const HeddleTensor &first, const HeddleTensor &second) {
  for (int dim = 0; dim < first.rank; ++dim) {
    if (hasFreeStride(first, dim) || !first.strides[dim])
      continue;
    int64_t period = std::abs(first.strides[dim]) * elementBytes(first);
    ByteRange a = fold(first, period), b = fold(second, period);
    uint64_t start = (int64_t(b.begin - a.begin) % period + period) % period;
    if (a.end - a.begin <= start &&
        start + (b.end - b.begin) <= uint64_t(period))
      return true;
  }
  return false;
}

} // namespace heddle::runtime
