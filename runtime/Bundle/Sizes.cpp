//===- Sizes.cpp - The values of a plan's sizes ---------------------------===//

#include "Bundle/Sizes.h"

#include "Bundle/BundleFile.h"
#include "Facts.h"

namespace heddle::runtime {

using bundle::SizeOp;

static __int128 apply(SizeOp op, __int128 a, __int128 b) {
  if (op == SizeOp::Add)
    return a + b;
  if (op == SizeOp::Multiply)
    return a * b;
  if (op == SizeOp::Clamp)
    return std::max<__int128>(0, std::min(a, b));
  return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
}

Sizes::Sizes(const PlanImage &plan) {
  if (!evaluate(plan, nullptr))
    failDamaged("a size overflows");
}

Sizes::Sizes(const PlanImage &plan, std::span<const int64_t> symbols) {
  if (!evaluate(plan, &symbols))
    fail(HeddleInvalid, plan->name,
         ": the arguments make a size that does not fit in 64 bits");
}

bool Sizes::evaluate(const PlanImage &plan,
                     const std::span<const int64_t> *symbols) {
  values.reserve(plan->sizes.size());
  for (const bundle::Size &size : plan->sizes) {
    __int128 value = size.a();
    if (size.op() == SizeOp::Symbol) {
      int64_t axis = size.a() - int64_t(plan.firstCoordinate());
      values.push_back(axis >= 0 ? plan.mesh.coordinates[axis]
                       : symbols ? (*symbols)[size.a()]
                                 : HEDDLE_VARIES);
      continue;
    }
    if (size.op() != SizeOp::Constant) {
      int64_t a = values[size.a()], b = values[size.b()];
      if (a == HEDDLE_VARIES || b == HEDDLE_VARIES) {
        values.push_back(HEDDLE_VARIES);
        continue;
      }
      value = apply(size.op(), a, b);
    }
    if (value <= HEDDLE_VARIES || value > INT64_MAX)
      return false;
    values.push_back(int64_t(value));
  }
  return true;
}

HeddleTensor Sizes::layOut(std::span<const uint32_t> shape,
                           std::span<const uint32_t> strides,
                           int elementBits) const {
  HeddleTensor tensor = {};
  tensor.rank = int32_t(shape.size());
  tensor.elementBits = elementBits;
  for (int dim = 0; dim < tensor.rank; ++dim) {
    tensor.shape[dim] = values[shape[dim]];
    tensor.strides[dim] = values[strides[dim]];
  }
  return tensor;
}

std::optional<Reach> findReach(HeddleTensor tensor) {
  constexpr uintptr_t origin = uintptr_t(1) << 62;
  tensor.data = reinterpret_cast<void *>(origin);
  if (findFlaw(tensor))
    return std::nullopt;
  ByteRange range = byteRange(tensor);
  if (range.empty())
    return Reach{};
  return Reach{int64_t(range.begin - origin), int64_t(range.end - origin)};
}

bool isDense(const HeddleTensor &tensor) {
  if (isEmpty(tensor))
    return true;
  if (mayOverlapItself(tensor))
    return false;
  int64_t elements = 1, last = 0;
  for (int dim = 0; dim < tensor.rank; ++dim) {
    if (tensor.shape[dim] > 1 && tensor.strides[dim] < 0)
      return false;
    elements *= tensor.shape[dim];
    last += tensor.strides[dim] * (tensor.shape[dim] - 1);
  }
  return last == elements - 1;
}

} // namespace heddle::runtime
