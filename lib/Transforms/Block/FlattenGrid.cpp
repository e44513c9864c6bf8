//===- FlattenGrid.cpp - Choose the order of the blocks -------------------===//

#include "heddle/Analysis/BlockKernel.h"
#include "heddle/Analysis/Views.h"
#include "heddle/Support/Emitter.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Transforms/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_FLATTENGRIDPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

namespace {
/// The axes of the grid that some values follow from, as bits.
struct Axes {
  unsigned all = 0;
  /// Those that do not only choose an entry of a table. Neighbouring blocks
  /// often find the same there, as tiles of rows find their group's weight.
  unsigned direct = 0;
};

class AxisAnalysis {
public:
  explicit AxisAnalysis(func::FuncOp kernel) {
    kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
      Axes axes;
      if (auto id = dyn_cast<tile::BlockIdOp>(op))
        axes.all = axes.direct = 1U << id.getAxis();
      for (Value operand : op->getOperands()) {
        axes.all |= get(operand).all;
        if (!operand.getDefiningOp<tile::LoadOp>())
          axes.direct |= get(operand).direct;
      }
      axesOf[op] = axes;
    });
  }

  /// Those of the operands of the op that defines `value`.
  Axes get(Value value) const { return axesOf.lookup(value.getDefiningOp()); }

private:
  DenseMap<Operation *, Axes> axesOf;
};
} // namespace

/// Whether some load moves with axis 0 but not axis 1, and another the other
/// way round, as the operands of a matrix product do.
static bool reusesAlongBothAxes(func::FuncOp kernel, const AxisAnalysis &axes) {
  bool readsRows = false, readsColumns = false;
  kernel.walk([&](tile::LoadOp load) {
    if (load.getDims().size() < 2)
      return;
    Axes moves = axes.get(load);
    readsRows |= (moves.all & 3) == 1;
    readsColumns |= (moves.all & 2) && !(moves.direct & 1);
  });
  return readsRows && readsColumns;
}

/// Persistence hides a block's first loads behind the end of the one before.
/// That pays where one block fills a processor and spends its time in a loop of
/// loads and dots. Blocks are dealt out in turn, so they must be equally long.
static bool gainsFromPersistence(const BlockKernel &kernel,
                                 const AxisAnalysis &axes) {
  bool suits =
      kernel.gpu.hasProducer() && !MemoryUses(kernel.function).isOrdered();
  kernel.function.walk([&](block::DotOp dot) {
    const MatrixInstruction *instruction = kernel.getInstruction(dot);
    auto loop = dyn_cast<scf::ForOp>(dot->getParentOp());
    suits &= instruction && kernel.warps > instruction->getWarps() && loop &&
             dot.getLhs().getDefiningOp<tile::LoadOp>() &&
             dot.getRhs().getDefiningOp<tile::LoadOp>() &&
             !axes.get(loop.getLowerBound()).all &&
             !axes.get(loop.getUpperBound()).all;
  });
  // Rings never end here, so nothing large can reuse their memory.
  kernel.function.walk([&](Operation *op) {
    if (!isa<tile::TakeOp, tile::TransposeOp>(op))
      return;
    auto source = cast<RankedTensorType>(op->getOperand(0).getType());
    suits &= source.getNumElements() * tile::getElementBytes(source) <
             kMaxDetourBytes;
  });
  return suits;
}

/// Puts what follows `b` in a loop over the flat grid, and moves `b` into it.
static Value loopOverGrid(Emitter &b, Value first, Value total) {
  Block &body = *b.getInsertionBlock();
  Value step = simt::GridSizeOp::create(b, b.getI32Type());
  // The last step may pass 2^31, though not 2^32.
  auto loop = scf::ForOp::create(b, first, total, step, ValueRange(), nullptr,
                                 /*unsignedCmp=*/true);
  loop->setAttr(attr::kPersistent, b.getUnitAttr());
  loop.getBody()->getOperations().splice(loop.getBody()->begin(),
                                         body.getOperations(),
                                         ++loop->getIterator(), --body.end());
  b.setInsertionPointToStart(loop.getBody());
  return loop.getInductionVar();
}

/// Blocks are dealt out to the chiplets in turn. This gives each chiplet a run
/// of neighbours instead, which share their operands in its cache.
static Value groupByChiplet(Emitter &b, Value flat, Value total,
                            int64_t chiplets) {
  Value chiplet = b.urem(flat, chiplets);
  Value first = b.add(b.mul(chiplet, b.udiv(total, chiplets)),
                      b.smin(chiplet, b.urem(total, chiplets)));
  return b.add(first, b.udiv(flat, chiplets));
}

static bool hasDots(func::FuncOp kernel) {
  return kernel.walk([](block::DotOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

static void flatten(const BlockKernel &kernel) {
  Operation *module = kernel.function->getParentOp();
  AxisAnalysis axes(kernel.function);
  bool isBanded = reusesAlongBothAxes(kernel.function, axes);
  bool multiplies = hasDots(kernel.function);
  auto option = kernel.function->getAttrOfType<BoolAttr>(tile::kPersistentAttr);
  bool isPersistent =
      !module->hasAttr(attr::kSyncsGrid) &&
      (option ? option.getValue()
              : multiplies && gainsFromPersistence(kernel, axes));

  Emitter b(&kernel.function.front().front());
  b.setLoc(kernel.function.getLoc());
  auto size = [&](unsigned axis) {
    return b.resize(tile::GridSizeOp::create(b, b.getI64Type(), axis), 32);
  };
  Value rows = size(0);
  Value columns = size(1);
  Value plane = b.mul(rows, columns);
  Value flat = simt::BlockIdOp::create(b, b.getI32Type());
  if (isPersistent) {
    module->setAttr(attr::kPersistent, b.getUnitAttr());
    flat = loopOverGrid(b, flat, b.mul(plane, size(2)));
  }
  if (kernel.gpu.chiplets > 1 && (isBanded || multiplies)) {
    setCount(module, attr::kChiplets, kernel.gpu.chiplets);
    flat = groupByChiplet(b, flat, b.mul(plane, size(2)), kernel.gpu.chiplets);
  }
  Value z = b.udiv(flat, plane);
  Value index = b.sub(flat, b.mul(z, plane));
  Value firstRow = b.i32(0);
  if (isBanded) {
    int64_t band = kernel.gpu.band;
    setCount(module, attr::kBand, band);
    firstRow = b.bitAnd(b.udiv(index, columns), -band);
    index = b.sub(index, b.mul(firstRow, columns));
    rows = b.smin(b.sub(rows, firstRow), band);
  }
  Value y = b.udiv(index, rows);
  Value x = b.add(b.sub(index, b.mul(y, rows)), firstRow);
  std::array ids{b.resize(x, 64), b.resize(y, 64), b.resize(z, 64)};
  kernel.function.walk([&](tile::BlockIdOp id) {
    id.replaceAllUsesWith(ids[id.getAxis()]);
    id.erase();
  });
}

namespace {
struct FlattenGrid : heddle::impl::FlattenGridPassBase<FlattenGrid> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel))
      return signalPassFailure();
    flatten(*kernel);
  }
};
} // namespace
