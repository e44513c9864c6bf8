//===- BlockKernel.cpp - A kernel that is bound to a GPU ------------------===//

#include "heddle/Analysis/BlockKernel.h"

#include "Simt/Simt.h"
#include "heddle/Analysis/Views.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Target/WarpTiling.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace heddle;
using layout::BitMatrix;
using layout::Layout;

/// A swizzle spans this many rows of a panel.
constexpr int64_t kSwizzleRows = 8;

FailureOr<BlockKernel> BlockKernel::get(ModuleOp module) {
  FailureOr<func::FuncOp> function = getKernel(module);
  if (failed(function))
    return failure();
  auto name = module->getAttrOfType<StringAttr>(attr::kTarget);
  const Gpu *gpu = name ? Gpu::find(name) : nullptr;
  int64_t warps = getCount(module, attr::kWarps);
  if (!gpu || warps < 1 || warps > gpu->maxThreads / gpu->warpSize)
    return emitError(module.getLoc(), "run --choose-warps before this pass");
  return BlockKernel{*function, *gpu, static_cast<unsigned>(warps)};
}

LogicalResult BlockKernel::checkLayouts() const {
  WalkResult walk = function.walk([](Operation *op) -> WalkResult {
    for (Value result : op->getResults())
      if (tile::isTile(result) && !layout::hasLayout(result.getType()))
        return emitError(op->getLoc(), "run --assign-layouts before this pass");
    return success();
  });
  return failure(walk.wasInterrupted());
}

LogicalResult BlockKernel::checkFamily(Family family) const {
  if (gpu.family == family)
    return success();
  return emitError(function.getLoc(), "this pass does not lower to ")
         << gpu.name;
}

const MatrixInstruction *BlockKernel::getInstruction(block::DotOp dot) const {
  return gpu.getInstruction(dot.getInstruction().value_or(""));
}

bool BlockKernel::isFuture(block::DotOp dot) const {
  const MatrixInstruction *instruction = getInstruction(dot);
  return instruction && !instruction->isOfOneWarp() &&
         !dot->hasAttr(attr::kPromoted);
}

Layout BlockKernel::getBlocked(Type tile, unsigned inner,
                               unsigned vector) const {
  return Layout::blocked(tile::getShape(tile), inner, vector, gpu.warpSize,
                         warps);
}

block::BufferType BlockKernel::getPanels(Type tile, unsigned inner,
                                         layout::Shape least) const {
  unsigned bytes = tile::getElementBytes(tile);
  SmallVector<int64_t> shape(tile::getShape(tile));
  for (auto [extent, minimum] : llvm::zip_equal(shape, least))
    extent = std::max(extent, minimum);
  shape[inner] = std::max<int64_t>(shape[inner], gpu.minPanelBytes / bytes);
  auto space = layout::Space::around(shape);
  unsigned width =
      std::min<int64_t>(space.extent(inner), gpu.maxPanelBytes / bytes);
  return block::BufferType::get(tile,
                                Layout::swizzled(space, inner, width, bytes));
}

block::BufferType
BlockKernel::getOperandBuffer(const MatrixInstruction *instruction, Type tile,
                              Side side, unsigned inner) const {
  if (!instruction)
    return getPanels(tile, inner);
  if (!instruction->isFlexible)
    inner = getDepthDim(side);
  block::BufferType panels =
      side == Side::Lhs
          ? getPanels(tile, inner, {instruction->rows, instruction->depth})
          : getPanels(tile, inner,
                      {instruction->depth, instruction->columnStep});
  if (instruction->run == 0)
    return panels;

  // Plain loads take any swizzle. It must suit their lanes, and if it can, also
  // those of a writer that transposes.
  const layout::Space &space = panels.getLayout().space;
  SmallVector<int64_t> sums(panels.getShape());
  sums[inner] = 1;
  Layout reader =
      WarpTiling(*instruction, instruction->getLayout(sums, 1, Split::RowsOnly),
                 panels.getShape()[inner])
          .getLayout(side)
          .embed(space);
  unsigned run = instruction->run;
  Layout::Phase read{reader.lanes.after({llvm::to_vector<8>(gpu.banks.lanes)}),
                     gpu.banks.lineBytes};
  Layout::Phase write{
      {{space.point(1 - inner, run), space.point(1 - inner, 2 * run),
        space.point(inner, run)}},
      kWriteLineBytes};
  return block::BufferType::get(
      tile, Layout::swizzled(space, inner, panels.getPanelWidth(),
                             tile::getElementBytes(tile), {read, write}));
}

Layout BlockKernel::getCopyLayout(block::BufferType buffer, unsigned inner,
                                  unsigned vector) const {
  auto space = layout::Space::around(buffer.getShape());
  unsigned bytes = tile::getElementBytes(buffer.getTile());
  unsigned stored = buffer.getInnerDim();
  // A thread's patch grows on both sides in turn, while no thread is left idle.
  std::array<int64_t, 2> most{1, 1};
  most[stored] = simt::kMaxAccessBytes / bytes;
  most[inner] = vector;
  std::array<int64_t, 2> patch{1, 1};
  int64_t share = (int64_t{1} << space.totalBits()) / getThreads();
  for (unsigned turn : llvm::seq(2 * llvm::Log2_32(simt::kMaxAccessBytes))) {
    unsigned dim = (inner + turn) % 2;
    if (2 * patch[0] * patch[1] <= share &&
        patch[dim] < std::min(most[dim], space.extent(dim)))
      patch[dim] *= 2;
  }
  SmallVector<uint32_t> left;
  for (unsigned dim : {inner, 1 - inner})
    for (int64_t step = patch[dim]; step < space.extent(dim); step *= 2)
      left.push_back(space.point(dim, step));
  auto take = [&](uint32_t *which) -> uint32_t {
    if (left.empty())
      return 0;
    uint32_t point = *(which == left.end() ? left.begin() : which);
    llvm::erase(left, point);
    return point;
  };

  // A lane takes the nearest neighbour in global memory that leads to new
  // banks.
  BitMatrix toOffset = buffer.getLayout().offsetsOf(space);
  BitMatrix lanes;
  BitMatrix banks;
  auto withBank = [&](uint32_t point) {
    return banks.join({{toOffset.apply(point) % (kWriteLineBytes / bytes) /
                        static_cast<uint32_t>(patch[stored])}});
  };
  while (1U << lanes.size() < gpu.warpSize) {
    lanes.columns.push_back(take(llvm::find_if(left, [&](uint32_t point) {
      return withBank(point).rank() > banks.rank();
    })));
    banks = withBank(lanes.columns.back());
  }
  BitMatrix warpMap;
  while (1U << warpMap.size() < warps)
    warpMap.columns.push_back(take(left.begin()));
  return Layout::distributed(space, lanes, warpMap);
}

StringRef BlockKernel::findEngineObstacle(block::BufferType buffer, Value view,
                                          ArrayRef<int32_t> dims) const {
  unsigned inner = buffer.getInnerDim();
  tile::FactsAttr facts = getFacts(view);
  if (!gpu.hasCopyEngine)
    return "this GPU has no copy engine";
  if (!llvm::is_contained(dims, facts.getUnitDim()))
    return "neither dimension of the tile has stride 1";
  if (!facts.getAligned())
    return "the tensor's rows do not start on multiples of 16 bytes";
  if (!facts.getMappable())
    return "the tensor has a negative stride, an extent of 0 or over 2^30, or "
           "over 5 dimensions";
  if (facts.getUnitDim() != dims[inner])
    return "the instruction needs this operand contiguous along K";
  if (buffer.getLayout().space.extent(1 - inner) < kSwizzleRows)
    return "the tile has too few rows";
  return {};
}

StringRef BlockKernel::findDirectObstacle(block::BufferType buffer,
                                          tile::LoadOp load,
                                          ArrayRef<int32_t> dims) const {
  WindowFacts facts(load.getView(), load.getOffsets(), dims);
  if (!facts.innerDim)
    return "neither dimension of the tile has stride 1";
  if (facts.vector == 1)
    return "the tensor's rows do not start on multiples of 16 bytes";
  if (!facts.startsAligned)
    return "the inner offset may be no multiple of 16 bytes";
  if (!facts.endsAligned || buffer.getShape()[*facts.innerDim] % facts.vector)
    return "the rows may not end on a multiple of 16 bytes";
  if (!gpu.hasDirectCopies)
    return "this GPU has no direct copies";
  if (facts.innerDim != buffer.getInnerDim())
    return "the instruction needs this operand contiguous along K";
  if (load.getFill())
    return "it has a fill";
  if (gpu.hasBuffers && !getFacts(load.getView()).getSmall())
    return "the tensor has a negative stride, or spans 2 GiB";
  if (buffer.getBytes() < int64_t{gpu.warpSize} * simt::kMaxAccessBytes)
    return "the tile is too small";
  return {};
}

bool BlockKernel::hasShortRuns(Type tile, unsigned inner, int64_t bytes) const {
  return layout::getLayout(tile).runInWarp(inner) <
         std::min({bytes / tile::getElementBytes(tile),
                   tile::getShape(tile)[inner], int64_t{gpu.warpSize}});
}

bool heddle::isInLoop(Operation *op) {
  auto loop = op->getParentOfType<LoopLikeOpInterface>();
  return loop && !loop->hasAttr(attr::kPersistent);
}
