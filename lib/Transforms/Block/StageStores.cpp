//===- StageStores.cpp - Store tiles from shared memory -------------------===//

#include "heddle/Analysis/BlockKernel.h"
#include "heddle/Analysis/Views.h"
#include "heddle/Support/Emitter.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Transforms/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_STAGESTORESPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

using layout::Layout;

/// A store is worth a detour if a warp writes runs of fewer bytes than this.
constexpr int64_t kFullRunBytes = 64;
/// Once the rings are done, a tile this large can take their memory.
constexpr int64_t kMaxEpilogueBytes = int64_t{128} * 1024;
/// While they are in use, it leaves in parts through two buffers of this size.
constexpr int64_t kPartBytes = int64_t{16} * 1024;

namespace {
/// A `tile.store` or a `tile.accumulate` of a matrix.
struct Store {
  Operation *op;
  Value tile, view;
  ValueRange offsets;
  ArrayRef<int32_t> dims;
  unsigned inner;

  bool adds() const { return isa<tile::AccumulateOp>(op); }
};

class StoreStager {
public:
  explicit StoreStager(const BlockKernel &kernel)
      : kernel(kernel), memory(kernel.function) {}

  template <typename Op>
  void stage(Op op) {
    Type type = op.getValue().getType();
    WindowFacts facts(op);
    if (op.getDims().size() != 2 || op.getMask() || !facts.innerDim)
      return;
    Store store{op,           op.getValue(),  op.getView(), op.getOffsets(),
                op.getDims(), *facts.innerDim};
    if (!store.adds() && !kernel.hasShortRuns(type, store.inner, kFullRunBytes))
      return;

    bool repeats =
        op->template getParentOfType<LoopLikeOpInterface>() != nullptr;
    bool fits = kernel.getPanels(type, store.inner).getBytes() <=
                kernel.gpu.sharedBytes;
    auto [part, axis] =
        repeats || !fits ? findPart(store) : std::pair(type, 0U);
    int64_t bytes = kernel.getPanels(part, store.inner).getBytes();
    if (!store.adds() &&
        (bytes < kMinDetourBytes ||
         bytes > (repeats || !fits ? kMaxDetourBytes : kMaxEpilogueBytes)))
      return;
    emit(store, part, axis, repeats);
    op.erase();
  }

  /// The block must not end while the engine reads its memory.
  void finish() {
    if (!usesStaging)
      return;
    Emitter b(kernel.function.front().getTerminator());
    block::DrainOp::create(b, 0);
  }

private:
  /// The largest part of the tile that fits in a staging buffer, or else the
  /// smallest, and the axis along which parts follow each other. A part is made
  /// of whole panels, and has all the threads.
  std::pair<Type, unsigned> findPart(const Store &store) const {
    Type whole = store.tile.getType();
    const Layout &layout = layout::getLayout(whole);
    std::pair<Type, unsigned> best{whole, 0};
    int64_t bestBytes = kernel.getPanels(whole, store.inner).getBytes();
    for (unsigned axis : {1, 0}) {
      layout::Space space = layout.space;
      while (bestBytes > kPartBytes && space.bits[axis]-- > 0) {
        int64_t extent = space.extent(axis);
        if (extent <=
                layout.space.coordinate(layout.threads().usedOutputs(), axis) ||
            (axis == store.inner &&
             extent * tile::getElementBytes(whole) < kernel.gpu.maxPanelBytes))
          break;
        Type part = layout::withLayout(tile::withExtent(whole, axis, extent),
                                       layout.embed(space));
        int64_t bytes = kernel.getPanels(part, store.inner).getBytes();
        if (tile::getShape(whole)[axis] % extent == 0 && bytes < bestBytes) {
          best = {part, axis};
          bestBytes = bytes;
        }
      }
    }
    return best;
  }

  /// Why the engine cannot do `store` from `buffer`, if it cannot.
  StringRef findObstacle(const Store &store, block::BufferType buffer) const {
    if (StringRef obstacle =
            kernel.findEngineObstacle(buffer, store.view, store.dims);
        !obstacle.empty())
      return obstacle;
    int64_t rows = buffer.getShape()[1 - store.inner];
    if (buffer.getShape()[store.inner] % buffer.getPanelWidth() != 0 ||
        (rows > kMaxBoxRows && rows % kMaxBoxRows != 0))
      return "the tile is not made of whole boxes";
    // Nothing orders the engine's writes with others, but sums need no order.
    bool isAlone = store.adds() ? memory.isOnlyAccumulated(store.view)
                                : memory.countAccesses(store.view) == 1 &&
                                      !isInLoop(store.op);
    if (!isAlone || memory.isOrdered())
      return "it must stay in order with other accesses";
    return {};
  }

  /// An engine knows one swizzle. Threads take any, so it can suit the writers.
  block::BufferType getBuffer(Type part, unsigned inner) const {
    block::BufferType panels = kernel.getPanels(part, inner);
    if (kernel.gpu.hasCopyEngine)
      return panels;
    const layout::Space &space = panels.getLayout().space;
    Layout writer = layout::getLayout(part).embed(space);
    unsigned bytes = tile::getElementBytes(part);
    unsigned vectorBytes =
        std::clamp(writer.runInThread(inner) * bytes, 4U, 16U);
    writer.lanes.columns.truncate(llvm::Log2_32(kWriteLineBytes / vectorBytes));
    return block::BufferType::get(
        part, Layout::swizzled(space, inner, panels.getPanelWidth(), bytes,
                               {{writer.lanes, kWriteLineBytes}}));
  }

  void emit(const Store &store, Type part, unsigned axis, bool repeats) {
    Emitter b(store.op);
    block::BufferType buffer = getBuffer(part, store.inner);
    StringRef obstacle = findObstacle(store, buffer);
    bool engine = obstacle.empty();
    // The engine takes no negative coordinate, and clips rows only at 16 bytes.
    WindowFacts facts(store.view, store.offsets, store.dims);
    bool threads = !engine || facts.isNarrowed || !facts.startsAligned ||
                   !facts.endsAligned ||
                   !llvm::all_of(store.dims, [&](int32_t dim) {
                     return isNonNegative(store.offsets[dim]);
                   });

    // Parts alternate between the two staging buffers, so one copy is under way
    // while the next is written, and the last ones while the loop carries on.
    bool overlaps = engine && repeats;
    usesStaging |= overlaps;
    int64_t extent = buffer.getShape()[axis];
    int64_t parts = tile::getShape(store.tile.getType())[axis] / extent;
    for (int64_t index : llvm::seq(parts)) {
      Value tile = store.tile;
      if (parts > 1)
        tile = block::PartOp::create(b, part, tile, axis, index * extent);
      SmallVector<Value> offsets(store.offsets);
      offsets[store.dims[axis]] =
          b.add(offsets[store.dims[axis]], index * extent);
      if (overlaps && index != 1)
        block::DrainOp::create(b, index == 0 ? 0 : 1);
      auto write = block::WriteOp::create(b, buffer, tile, nullptr, nullptr);
      if (overlaps)
        write.setStaging(index % 2);
      Operation *copy =
          block::CopyOutOp::create(b, write, store.view, offsets, store.dims,
                                   engine, threads, store.adds());
      if (!engine && kernel.gpu.hasCopyEngine)
        explain(copy, "threads copy it, as " + obstacle);
      if (engine && !overlaps)
        block::DrainOp::create(b, 0);
    }
  }

  const BlockKernel &kernel;
  MemoryUses memory;
  bool usesStaging = false;
};

struct StageStores : heddle::impl::StageStoresPassBase<StageStores> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel) || failed(kernel->checkLayouts()))
      return signalPassFailure();
    StoreStager stager(*kernel);
    kernel->function.walk([&](Operation *op) {
      if (auto store = dyn_cast<tile::StoreOp>(op))
        stager.stage(store);
      else if (auto accumulate = dyn_cast<tile::AccumulateOp>(op))
        stager.stage(accumulate);
    });
    stager.finish();
  }
};
} // namespace
