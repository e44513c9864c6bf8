//===- Arguments.cpp - Checks a launch and lays it out as words -----------===//

#include "Arguments.h"

#include "Facts.h"
#include "Failure.h"
#include "Log.h"
#include "Overlaps.h"

#include <algorithm>
#include <bit>

namespace heddle::runtime {
namespace {

template <typename... Parts>
[[noreturn]] void refuse(const KernelImage &image, size_t index,
                         const Parts &...parts) {
  fail(HeddleInvalid, image->name, ": argument '",
       image->parameters[index]->name, "' ", parts...);
}

void checkType(const KernelImage &image, size_t index,
               const HeddleArgument &argument) {
  const image::ParameterT &parameter = *image->parameters[index];
  if (int(argument.kind) != int(parameter.kind))
    refuse(image, index, "must be ",
           describeKind(HeddleArgumentKind(parameter.kind)));
  if (argument.kind != HeddleArgumentTensor)
    return;

  const HeddleTensor &tensor = argument.tensor;
  if (const char *flaw = findFlaw(tensor))
    refuse(image, index, flaw);
  if (tensor.rank != parameter.rank)
    refuse(image, index, "must have ", int(parameter.rank), " dimensions, not ",
           tensor.rank);
  if (tensor.elementBits != parameter.element_bits)
    refuse(image, index, "must have elements of ", int(parameter.element_bits),
           " bits, not ", tensor.elementBits);
  if (tensor.readOnly && parameter.written)
    refuse(image, index, "is read-only, and the kernel writes to it");
}

void checkFacts(const KernelImage &image, size_t index,
                const HeddleTensor &tensor, bool distinct) {
  const image::ParameterT &needs = *image->parameters[index];
  auto require = [&](bool holds, const char *fact) {
    if (!holds)
      refuse(image, index, "lacks the fact '", fact,
             "', which this code was compiled for");
  };
  int unitDim = int{needs.unit_dim};
  require(unitDim < 0 || tensor.strides[unitDim] == 1 ||
              hasFreeStride(tensor, unitDim),
          "unit_dim");
  HeddleFacts facts = findLayoutFacts(tensor, unitDim);
  require(!needs.aligned || facts.aligned, "aligned");
  require(!needs.whole || facts.whole, "whole");
  require(!needs.mappable || facts.mappable, "mappable");
  require(!needs.small || facts.small, "small");
  require(!needs.distinct || distinct, "distinct");
}

/// Strides that no address depends on get values that make the facts true.
void packTensor(const HeddleTensor &tensor, int unitDim,
                std::vector<uint64_t> &words) {
  auto address = uint64_t(tensor.data);
  words.push_back(isEmpty(tensor) ? address / 16 * 16 : address);
  for (int dim = 0; dim < tensor.rank; ++dim)
    words.push_back(tensor.shape[dim]);
  for (int dim = 0; dim < tensor.rank; ++dim)
    words.push_back(dim == unitDim               ? 1
                    : hasFreeStride(tensor, dim) ? 128 / tensor.elementBits
                                                 : tensor.strides[dim]);
}

} // namespace

const char *describeKind(HeddleArgumentKind kind) {
  static const char *const kinds[] = {"a tensor", "an int", "a float",
                                      "a bool"};
  return kinds[kind];
}

uint64_t wordOf(const HeddleArgument &argument) {
  switch (argument.kind) {
  case HeddleArgumentInt:
    return argument.integer;
  case HeddleArgumentFloat:
    return std::bit_cast<uint64_t>(argument.real);
  case HeddleArgumentBool:
    return argument.boolean;
  case HeddleArgumentTensor:
    break;
  }
  return uint64_t(argument.tensor.data);
}

int64_t countBlocks(const KernelImage &image, const int64_t (&grid)[3]) {
  auto refuseGrid = [&](const char *reason) {
    fail(HeddleInvalid, image->name, ": the grid (", grid[0], ", ", grid[1],
         ", ", grid[2], ") ", reason);
  };
  if (std::ranges::min(grid) < 0)
    refuseGrid("has a negative extent");
  double blocks = double(grid[0]) * double(grid[1]) * double(grid[2]);
  if (blocks > INT32_MAX)
    refuseGrid("has more than 2147483647 blocks; give each block more work");
  return int64_t(blocks);
}

int64_t checkLaunch(const KernelImage &image, const HeddleLaunch &launch) {
  std::span arguments(launch.arguments, launch.argumentCount);
  if (arguments.size() != image->parameters.size())
    fail(HeddleInvalid, image->name, " takes ", image->parameters.size(),
         " arguments, not ", arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    checkType(image, i, arguments[i]);
  checkLists(arguments);
  Overlaps overlaps(arguments,
                    [&](size_t i) { return image->parameters[i]->written; });
  for (size_t i = 0; i < arguments.size(); ++i)
    if (arguments[i].kind == HeddleArgumentTensor)
      checkFacts(image, i, arguments[i].tensor, overlaps.isDistinct(i));
  return countBlocks(image, launch.grid);
}

std::vector<uint64_t> packWords(const KernelImage &image,
                                const HeddleLaunch &launch) {
  std::vector<uint64_t> words;
  words.reserve(firstWord(image, launch.argumentCount) + 9);
  for (size_t i = 0; i < launch.argumentCount; ++i) {
    const HeddleArgument &argument = launch.arguments[i];
    if (argument.kind == HeddleArgumentTensor)
      packTensor(argument.tensor, image->parameters[i]->unit_dim, words);
    else
      words.push_back(wordOf(argument));
  }
  if (!image->records.empty())
    words.insert(words.end(), {0, Log::size, 1});
  if (image->syncs_grid)
    words.insert(words.end(), {0, 1, 1});
  words.insert(words.end(), launch.grid, launch.grid + 3);
  return words;
}

void setLog(const KernelImage &image, std::span<uint64_t> words, void *log) {
  if (!image->records.empty())
    words[words.size() - (image->syncs_grid ? 9 : 6)] = uint64_t(log);
}

void setGate(const KernelImage &image, std::span<uint64_t> words, void *gate) {
  if (image->syncs_grid)
    words[words.size() - 6] = uint64_t(gate);
}

void checkResident(const HeddleModule &module, int64_t blocks) {
  const KernelImage &image = module.image;
  if (image->syncs_grid && blocks > module.residentBlocks())
    fail(HeddleInvalid, image->name, ": hd.grid_sync() needs all ", blocks,
         " blocks to run at once, and ", image->target, " can hold ",
         module.residentBlocks(), "; launch fewer, and loop over the work");
}

size_t firstWord(const KernelImage &image, size_t parameter) {
  size_t count = 0;
  for (const auto &earlier : std::span(image->parameters).first(parameter))
    count += earlier->kind == image::ParameterKind::Tensor
                 ? 1 + 2 * earlier->rank
                 : 1;
  return count;
}

} // namespace heddle::runtime
