//===- Advice.cpp - Causes, and what would remove them --------------------===//

#include "Advice.h"

#include "Simt/Simt.h"
#include "heddle/Support/Kernel.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;
using llvm::formatv;
using report::Advice;

/// The fixes that are the same for every kernel, by a phrase of the reason.
constexpr std::pair<StringLiteral, StringLiteral> kFixes[] = {
    {"more warps", "use options(warps=4) or more"},
    {"one stage", "use smaller tiles, so that two stages fit"},
    {"no room", "use smaller tiles"},
    {"has no producer", "use fewer warps"},
    {"directly in a for loop", "load it in the body of a loop over a range"},
    {"writes this tensor", "write the result to another tensor"},
    {"fit in registers", "use smaller tiles"},
    {"contiguous along K",
     "store the operand with K as its contiguous dimension"},
    {"has a fill", "leave the fill at zero"},
    {"spans 2 GiB", "pass a smaller part of it, with positive strides"},
    {"too small", "use a larger tile"},
    {"too few rows", "use a tile of at least 8 rows"},
    {"whole boxes", "use extents that are powers of two"},
};

/// The types that `gpu` multiplies at their full precision.
static std::string listFactors(const Gpu &gpu) {
  constexpr std::pair<Factor, StringLiteral> kNames[] = {
      {Factor::F16, "float16"}, {Factor::BF16, "bfloat16"},
      {Factor::F32, "float32"}, {Factor::F64, "float64"},
      {Factor::S8, "int8"},     {Factor::U8, "uint8"}};
  SmallVector<StringRef> names;
  for (auto [factor, name] : kNames)
    if (llvm::is_contained(
            llvm::map_range(gpu.instructions,
                            std::mem_fn(&MatrixInstruction::factor)),
            factor))
      names.push_back(name);
  StringRef last = names.pop_back_val();
  return formatv("{0} or {1}", llvm::join(names, ", "), last);
}

static std::string findFix(StringRef why, Operation *op, const Gpu &gpu) {
  if (why.contains("takes these types"))
    return "give both operands the same type: " + listFactors(gpu);
  if (why.contains("one stage") &&
      getCount(op->getParentOfType<func::FuncOp>(), tile::kStagesAttr) == 1)
    return "use options(stages=2) or more";
  for (auto [phrase, fix] : kFixes)
    if (why.contains(phrase))
      return fix.str();
  return "";
}

Advice report::getPassAdvice(Operation *op, const Gpu &gpu) {
  auto attribute = op->getAttrOfType<StringAttr>(attr::kWhy);
  auto [why, fix] = (attribute ? attribute.getValue() : "").split("; ");
  return {why.str(), fix.empty() ? findFix(why, op, gpu) : fix.str()};
}

Advice report::getIndexedAdvice() {
  return {"each element has its own address",
          "index the contiguous dimension with a start plus hd.arange(n)"};
}

Advice report::getStridedAdvice() {
  return {"no dimension of the tile has stride 1",
          "lay the tile along the tensor's contiguous dimension, or pass a "
          "contiguous tensor"};
}

std::optional<Advice> report::findWindowObstacle(const WindowFacts &facts,
                                                 Type tile) {
  int64_t full = simt::kMaxAccessBytes / tile::getElementBytes(tile);
  if (!facts.innerDim || tile::getShape(tile)[*facts.innerDim] == 1)
    return getStridedAdvice();
  if (facts.vector == 1)
    return Advice{"the tensor's rows do not start on multiples of 16 bytes",
                  formatv("start the tensor on 16 bytes, and pad its rows to a "
                          "multiple of {0} elements",
                          full)};
  if (!facts.startsAligned)
    return Advice{
        formatv("the offset along the contiguous dimension is not provably a "
                "multiple of {0}",
                full),
        formatv("compute the offset as a multiple of {0}, such as i * {0}",
                full)};
  if (int64_t extent = tile::getShape(tile)[*facts.innerDim];
      extent % full != 0)
    return Advice{formatv("the tile's contiguous extent is {0}", extent),
                  formatv("make that extent a multiple of {0}", full)};
  return std::nullopt;
}
