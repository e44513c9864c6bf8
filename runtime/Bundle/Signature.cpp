//===- Signature.cpp - Checks what a caller passes to a plan --------------===//

#include "Bundle/Signature.h"

#include "Arguments.h"
#include "Bundle/BundleFile.h"
#include "Facts.h"

#include <algorithm>

namespace heddle::runtime {

template <typename... Parts>
void Signature::refuse(size_t buffer, const Parts &...parts) const {
  fail(HeddleInvalid, plan->name, ": ", plan.describeBuffer(buffer), " ",
       parts...);
}

Signature::Signature(const PlanImage &plan, bool holdsConstants) : plan(plan) {
  // Partitioning leaves some that nothing uses.
  size_t count = plan.firstCoordinate(),
         unused = plan->mesh.empty() ? 0 : 1 << 16;
  if (count > plan->sizes.size() + unused)
    failDamaged("no argument gives one of its symbols");
  sources.resize(count);
  for (size_t i = 0; i < plan->arguments.size(); ++i) {
    const bundle::ValueT &value = plan.value(i);
    if (holdsConstants && value.constant)
      continue;
    auto note = [&](uint32_t size, Source::Kind kind, size_t dim) {
      if (plan->sizes[size].op() == bundle::SizeOp::Symbol &&
          size_t(plan->sizes[size].a()) < count)
        sources[plan->sizes[size].a()].push_back(
            {kind, uint32_t(passed.size()), int(dim)});
    };
    if (value.value >= 0)
      note(value.value, Source::Value, 0);
    for (size_t dim = 0; dim < value.shape.size(); ++dim) {
      note(value.shape[dim], Source::Extent, dim);
      note(value.strides[dim], Source::Stride, dim);
    }
    passed.push_back(i);
  }
  for (std::vector<Source> &each : sources) {
    if (each.empty() && !unused)
      failDamaged("no argument gives one of its symbols");
    std::ranges::sort(each);
  }
  for (const bundle::Size &size : plan->sizes)
    if (size.op() == bundle::SizeOp::Symbol && size_t(size.a()) < count &&
        sources[size.a()].empty())
      failDamaged("no argument gives one of its symbols");
}

void Signature::checkType(size_t buffer, const HeddleTensor &tensor) const {
  const bundle::ValueT &value = plan.value(buffer);
  if (const char *flaw = findFlaw(tensor))
    refuse(buffer, flaw);
  if (size_t(tensor.rank) != value.shape.size())
    refuse(buffer, "must have ", value.shape.size(), " dimensions, not ",
           tensor.rank);
  if (tensor.elementBits != value.element_bits)
    refuse(buffer, "must be ", value.dtype, ", and has elements of ",
           tensor.elementBits, " bits");
  if (tensor.readOnly && plan.isWritable(buffer))
    refuse(buffer, "is read-only, and the graph writes to it");
}

std::vector<int64_t>
Signature::readSymbols(std::span<const HeddleArgument> arguments) const {
  if (arguments.size() != passed.size())
    fail(HeddleInvalid, plan->name, " takes ", passed.size(),
         " arguments, not ", arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (isIgnored(i))
      continue;
    auto kind = HeddleArgumentKind(plan.value(passed[i]).kind);
    if (int(arguments[i].kind) != int(kind) || arguments[i].isList)
      refuse(passed[i], "must be ", describeKind(kind));
    if (kind == HeddleArgumentTensor)
      checkType(passed[i], arguments[i].tensor);
  }

  auto read = [&](std::span<const Source> candidates) -> int64_t {
    for (auto [kind, index, dim] : candidates) {
      const HeddleArgument &argument = arguments[index];
      // A stride that no address depends on may be anything.
      if (kind == Source::Stride && hasFreeStride(argument.tensor, dim))
        continue;
      int64_t value = kind == Source::Value    ? argument.integer
                      : kind == Source::Extent ? argument.tensor.shape[dim]
                                               : argument.tensor.strides[dim];
      if (value < 0)
        refuse(passed[index], kind == Source::Value
                                  ? "is a size, and must not be negative"
                                  : "must not have a negative stride");
      return value;
    }
    if (candidates.empty())
      return 0;
    const Source &first = candidates.front();
    return std::max<int64_t>(
        arguments[first.argument].tensor.strides[first.dim], 0);
  };
  std::vector<int64_t> symbols(sources.size());
  std::ranges::transform(sources, symbols.begin(), read);
  return symbols;
}

std::string Signature::explain(uint32_t size) const {
  if (plan->sizes[size].op() != bundle::SizeOp::Symbol ||
      size_t(plan->sizes[size].a()) >= sources.size())
    return "";
  auto [kind, index, dim] = sources[plan->sizes[size].a()].front();
  if (kind == Source::Stride)
    return "";
  return ", to agree with " +
         (kind == Source::Extent ? "dimension " + std::to_string(dim) + " of "
                                 : "") +
         plan.describeBuffer(passed[index]);
}

void Signature::checkLayout(size_t buffer, const HeddleTensor &tensor,
                            const Sizes &sizes) const {
  const bundle::ValueT &value = plan.value(buffer);
  for (int dim = 0; dim < tensor.rank; ++dim)
    if (uint32_t size = value.shape[dim]; tensor.shape[dim] != sizes[size])
      refuse(buffer, "has the extent ", tensor.shape[dim], " on dimension ",
             dim, ", and must have ", sizes[size], explain(size));
  if (isEmpty(tensor))
    return;
  for (int dim = 0; dim < tensor.rank; ++dim)
    if (uint32_t size = value.strides[dim];
        tensor.shape[dim] > 1 && tensor.strides[dim] != sizes[size])
      refuse(buffer, "has the stride ", tensor.strides[dim], " on dimension ",
             dim, ", and must have ", sizes[size]);
  if (!value.unaligned && uintptr_t(tensor.data) % 16)
    refuse(buffer, "must start on a multiple of 16 bytes");
}

void Signature::checkArguments(std::span<const HeddleArgument> arguments,
                               const Sizes &sizes) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (isIgnored(i))
      continue;
    if (arguments[i].kind == HeddleArgumentTensor)
      checkLayout(passed[i], arguments[i].tensor, sizes);
    else if (int size = plan.value(passed[i]).value;
             size >= 0 && arguments[i].integer != sizes[size])
      refuse(passed[i], "is ", arguments[i].integer, ", and must be ",
             sizes[size], explain(size));
  }
}

void Signature::checkTensor(size_t buffer, const HeddleTensor &tensor,
                            const Sizes &sizes) const {
  if (plan.isAbsent(plan.value(buffer)))
    return;
  checkType(buffer, tensor);
  checkLayout(buffer, tensor, sizes);
}

void Signature::checkWhole(size_t buffer, const HeddleTensor &tensor,
                           const HeddleTensor &whole) const {
  checkType(buffer, tensor);
  for (int dim = 0; dim < tensor.rank; ++dim)
    if (tensor.shape[dim] != whole.shape[dim] ||
        (!hasFreeStride(tensor, dim) &&
         tensor.strides[dim] != whole.strides[dim]))
      refuse(buffer, "is split, and must be given whole, in row-major order");
}

void Signature::checkOverlaps(const HeddleRun &run) const {
  struct Piece {
    ByteRange range;
    const HeddleTensor *tensor;
    size_t buffer;
  };
  std::vector<Piece> written, read;
  read.reserve(run.argumentCount);
  auto add = [&](const HeddleTensor &tensor, size_t buffer) {
    if (ByteRange range = byteRange(tensor); !range.empty())
      (plan.isWritable(buffer) ? written : read)
          .push_back({range, &tensor, buffer});
  };
  for (size_t i = 0; i < run.argumentCount; ++i)
    if (!isIgnored(i) && run.arguments[i].kind == HeddleArgumentTensor)
      add(run.arguments[i].tensor, passed[i]);
  for (size_t i = 0; i < run.resultCount; ++i)
    if (!plan.isAbsent(*plan->results[i]))
      add(run.results[i], plan->arguments.size() + i);
  HeddleTensor arena = {run.arena, 1, 8, false, {int64_t(run.arenaBytes)}, {1}};
  if (run.arena)
    add(arena, plan.valueCount());

  // Few are written as a rule, so only those are sorted.
  std::ranges::sort(written, {}, [](Piece &each) { return each.range.begin; });
  std::vector<uintptr_t> endSoFar;
  endSoFar.reserve(written.size());
  auto compare = [&](const Piece &piece) {
    size_t at = std::ranges::upper_bound(endSoFar, piece.range.begin) -
                endSoFar.begin();
    for (; at < endSoFar.size() && written[at].range.begin < piece.range.end;
         ++at) {
      const Piece &other = written[at];
      if (!other.range.overlaps(piece.range) ||
          areInterleaved(*other.tensor, *piece.tensor))
        continue;
      auto [first, second] = std::minmax(piece.buffer, other.buffer);
      refuse(first, "shares memory with ",
             second == plan.valueCount() ? "the arena"
                                         : plan.describeBuffer(second),
             ", and the graph writes to one of them");
    }
  };
  for (const Piece &piece : written) {
    compare(piece);
    endSoFar.push_back(
        std::max(piece.range.end, endSoFar.empty() ? 0 : endSoFar.back()));
  }
  std::ranges::for_each(read, compare);
}

} // namespace heddle::runtime
