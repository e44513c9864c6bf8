//===- ReadTile.cpp - Bytes, FLOPs, and the findings for the CPU ----------===//

#include "Advice.h"
#include "Words.h"

#include "heddle/Analysis/Indices.h"
#include "heddle/Target/Backend.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::report;
using llvm::formatv;

/// A math function counts as one operation, and a cast or a choice as none.
static int64_t countFlops(Operation *op) {
  if (auto dot = dyn_cast<tile::DotOp>(op))
    return 2 * tile::countElements(dot.getType()) *
           dot.getLhs().getType().getDimSize(1);
  if (op->getNumResults() != 1 ||
      !getElementTypeOrSelf(op->getResult(0)).isFloat())
    return 0;
  if (auto reduce = dyn_cast<tile::ReduceOp>(op))
    return tile::countElements(reduce.getSource().getType()) -
           tile::countElements(reduce.getType());
  if (!op->hasTrait<OpTrait::Elementwise>() ||
      isa<CastOpInterface, arith::SelectOp, tile::DecodeOp>(op))
    return 0;
  return tile::countElements(op->getResult(0).getType()) *
         (isa<math::FmaOp>(op) ? 2 : 1);
}

static int64_t countMovedBytes(Operation *op) {
  Type moved = getMovedType(op);
  Value view = getAccessedView(op);
  while (auto narrow = view.getDefiningOp<tile::NarrowOp>())
    view = narrow.getView();
  auto packed = view.getDefiningOp<tile::PackedOp>();
  int64_t bits = packed ? packed.getBits() : 8 * tile::getElementBytes(moved);
  return llvm::divideCeilSigned(tile::countElements(moved) * bits, 8);
}

static std::optional<Finding> findOnCpu(Operation *op) {
  if (auto dot = dyn_cast<tile::DotOp>(op))
    return Finding{
        op->getLoc(),
        formatv("{0}: multiply-adds on vectors of up to {1} elements",
                describeDot(dot.getLhs().getType(), dot.getType()),
                Host::get().lanes)};
  if (!getAccessedView(op) || !isa<RankedTensorType>(getMovedType(op)))
    return std::nullopt;
  Type tile = getMovedType(op);
  std::string what = describeAccess(op, tile);
  auto scattered = [&](Advice advice) -> Finding {
    if (tile::countElements(tile) <= kSmallTileElements)
      return {op->getLoc(), what + ": single elements"};
    return {op->getLoc(), what + ": single elements", std::move(advice),
            Requirement::Vectorized};
  };
  Finding inVectors{op->getLoc(), formatv("{0}: vectors of up to {1} elements",
                                          what, Host::get().lanes)};
  return TypeSwitch<Operation *, Finding>(op)
      .Case<tile::LoadOp, tile::StoreOp>([&](auto access) -> Finding {
        auto inner = WindowFacts(access).innerDim;
        if (!inner || tile::getShape(tile)[*inner] == 1)
          return scattered(getStridedAdvice());
        return inVectors;
      })
      .Case<tile::GatherOp, tile::ScatterOp>([&](auto access) {
        return getRowFacts(access.getView(), access.getIndices()).innerDim
                   ? inVectors
                   : scattered(getIndexedAdvice());
      })
      .Default([&](Operation *) {
        return Finding{op->getLoc(), what + ": one atomic for each element"};
      });
}

void Report::readTile(ModuleOp module) {
  llvm::MapVector<Operation *, Work> byLoop;
  byLoop[nullptr] = {};
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    Operation *loop = op->getParentOfType<LoopLikeOpInterface>();
    Work &sum = byLoop[loop];
    if (loop)
      sum.loop = loop->getLoc();
    if (getAccessedView(op))
      (writesView(op) ? sum.stored : sum.loaded) += countMovedBytes(op);
    if (int64_t flops = countFlops(op)) {
      auto dot = dyn_cast<tile::DotOp>(op);
      const MatrixInstruction *instruction =
          gpu && dot ? gpu->select(dot, warps) : nullptr;
      sum.flops[instruction ? instruction->name : ""] += flops;
    }
    if (std::optional<Finding> finding = gpu ? std::nullopt : findOnCpu(op))
      findings.push_back(*finding);
  });
  for (const Work &sum : llvm::make_second_range(byLoop))
    if (sum.loaded || sum.stored || !sum.flops.empty())
      work.push_back(sum);
}
