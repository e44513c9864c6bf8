//===- WarpTiling.cpp - A dot as instructions of one warp -----------------===//

#include "heddle/Target/WarpTiling.h"

using namespace llvm;
using namespace heddle;
using layout::BitMatrix;
using layout::Layout;
using layout::Space;
using Step = MatrixInstruction::Step;

/// Maps an instruction's index on `dim` of `holding` to coordinates: those that
/// `lanes` have, and for its registers the lowest that are not `taken`.
static BitMatrix place(const MatrixInstruction::Holding &holding, unsigned dim,
                       ArrayRef<uint32_t> lanes, uint32_t taken) {
  BitMatrix places;
  auto put = [&](unsigned index, uint32_t coordinate) {
    if (index == 0)
      return;
    places.columns.resize(std::max(places.size(), Log2_32(index) + 1));
    places.columns[Log2_32(index)] = coordinate;
    taken |= coordinate;
  };
  for (auto [step, coordinate] : zip_equal(holding.lanes, lanes))
    put(step[dim], coordinate);
  for (Step step : holding.registers)
    put(step[dim], 1U << countr_one(taken));
  return places;
}

WarpTiling::WarpTiling(const MatrixInstruction &instruction, const Layout &acc,
                       int64_t depth)
    : instruction(&instruction), acc(acc), depth(depth) {
  for (unsigned dim : {M, N})
    places[dim] = place(instruction.acc, dim,
                        acc.space.onto(dim).after(acc.lanes).columns,
                        acc.space.coordinate(acc.warps.usedOutputs(), dim));
  // Several instructions interleave along K until a lane reads a full vector.
  unsigned own = 1U << instruction.lhs.registers.size();
  unsigned spread = 1;
  while (own * spread < instruction.run &&
         depth % (int64_t{2} * spread * instruction.depth) == 0)
    spread *= 2;
  placeDepth(map_to_vector(instruction.lhs.lanes,
                           [&](Step step) { return step[1] * spread; }));
}

void WarpTiling::placeDepth(ArrayRef<uint32_t> lanes) {
  places[K] = place(instruction->lhs, 1, lanes, 0);
}

std::optional<WarpTiling>
WarpTiling::around(const Layout &lhs, const MatrixInstruction &instruction,
                   const Layout &acc, int64_t depth) {
  WarpTiling tiling(instruction, acc, depth);
  tiling.placeDepth(lhs.space.onto(1).after(lhs.lanes).columns);
  // Padding along K would reach the sums.
  if (popcount(tiling.getDepthBits()) != countr_zero(instruction.depth) ||
      depth % tiling.getStep() != 0 || tiling.getLayout(Side::Lhs) != lhs)
    return std::nullopt;
  return tiling;
}

int64_t WarpTiling::getStep() const { return bit_ceil(getDepthBits() + 1); }

Space WarpTiling::getSpace(Side side) const {
  Space space = acc.space;
  space.bits[getDepthDim(side)] = Log2_64_Ceil(depth);
  return space;
}

BitMatrix WarpTiling::toPoints(ArrayRef<Step> steps, const Space &space,
                               Axis rows, Axis columns) const {
  return {map_to_vector<8>(steps, [&](Step step) {
    return space.point(0, places[rows].apply(step[0])) |
           space.point(1, places[columns].apply(step[1]));
  })};
}

BitMatrix WarpTiling::getAccRegisters() const {
  return toPoints(instruction->acc.registers, acc.space, M, N);
}

BitMatrix WarpTiling::getRegisters(Side side) const {
  bool isLhs = side == Side::Lhs;
  return toPoints(instruction->getHolding(side).registers, getSpace(side),
                  isLhs ? M : K, isLhs ? K : N);
}

Layout WarpTiling::getLayout(Side side) const {
  bool isLhs = side == Side::Lhs;
  Space space = getSpace(side);
  return Layout::distributed(space,
                             toPoints(instruction->getHolding(side).lanes,
                                      space, isLhs ? M : K, isLhs ? K : N),
                             acc.project(getDepthDim(side)).embed(space).warps);
}
