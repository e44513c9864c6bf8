//===- StageTiles.cpp - Send tiles through shared memory ------------------===//

#include "Registers.h"

#include "heddle/Analysis/BlockKernel.h"
#include "heddle/Analysis/Takes.h"
#include "heddle/Analysis/Views.h"
#include "heddle/Support/Emitter.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Target/WarpTiling.h"
#include "heddle/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace heddle {
#define GEN_PASS_DEF_STAGETILESPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

using layout::getLayout;
using layout::Layout;

/// A warp's access is wasteful if it touches runs of fewer bytes than this.
constexpr int64_t kWastefulRunBytes = 16;
/// The bytes of an operand that each thread may hold throughout a loop.
constexpr size_t kMaxKeptBytes = 128;

static Value write(Emitter &b, Value tile, block::BufferType type) {
  return block::WriteOp::create(b, type, tile, nullptr, nullptr);
}

/// Takes `tile` through shared memory into `layout`.
static Value convert(Emitter &b, Value tile, const Layout &layout) {
  Type type = tile.getType();
  Layout shared = Layout::between(getLayout(type), layout,
                                  layout::Space::around(tile::getShape(type)),
                                  tile::getElementBytes(type));
  return block::ReadOp::create(
      b, layout::withLayout(type, layout),
      write(b, tile, block::BufferType::get(type, shared)));
}

static void replace(Operation *op, Value value) {
  op->getResult(0).replaceAllUsesWith(value);
  op->erase();
}

/// Has the users of `op`'s result take what `change` makes of it.
static void wrapResult(Emitter &b, Operation *op,
                       function_ref<Value(Value)> change) {
  auto uses = llvm::to_vector(llvm::make_pointer_range(op->getUses()));
  b.setInsertionPointAfter(op);
  Value changed = change(op->getResult(0));
  for (OpOperand *use : uses)
    use->set(changed);
}

namespace {
class TileStager {
public:
  explicit TileStager(const BlockKernel &kernel) : kernel(kernel) {}

  void stage(Emitter &b, layout::ConvertOp op) {
    if (!getLayout(op.getSource().getType())
             .shufflesInto(getLayout(op.getType())))
      replace(op, convert(b, op.getSource(), getLayout(op.getType())));
  }

  void stage(Emitter &b, tile::TakeOp take) {
    RankedTensorType type = take.getSource().getType();
    if (auto masks = matchExchange(take); masks && type == take.getType()) {
      const Layout &layout = getLayout(type);
      if (!(layout.space.point(*masks) & layout.warps.usedOutputs()))
        return replace(
            take, block::ExchangeOp::create(b, type, take.getSource(), *masks));
    }
    if (auto part = matchPart(take, getLayout(type));
        part && part->layout == getLayout(take.getType()))
      return replace(take,
                     block::PartOp::create(b, take.getType(), take.getSource(),
                                           part->axis, part->offset));
    Layout rowMajor = Layout::rowMajor(layout::Space::around(type.getShape()));
    Value buffer =
        write(b, take.getSource(), block::BufferType::get(type, rowMajor));
    replace(take, block::TakeOp::create(b, take.getType(), buffer,
                                        take.getIndices()));
  }

  /// Each warp reduces what it holds. If several lie along the axis, each then
  /// reads all their results and reduces those.
  void stage(Emitter &b, tile::ReduceOp reduce) {
    unsigned axis = reduce.getAxis();
    Value source = reduce.getSource();
    const Layout &from = getLayout(source.getType());
    auto isAlong = [&](uint32_t column) {
      return column & from.space.mask(axis);
    };
    if (unsigned bits = llvm::count_if(from.warps.columns, isAlong)) {
      Layout result = from.project(axis);
      layout::Space space = result.space;
      space.bits[axis] = bits;
      layout::BitMatrix lanes = result.embed(space).lanes;
      layout::BitMatrix warps = result.embed(space).warps;
      // Lays the axis over those of `columns` that lay along it before.
      auto lay = [&](layout::BitMatrix columns,
                     const layout::BitMatrix &before) {
        uint32_t next = 1;
        for (auto [column, old] :
             llvm::zip_equal(columns.columns, before.columns))
          if (isAlong(old) && next < space.extent(axis))
            column = space.point(axis, std::exchange(next, 2 * next));
        return columns;
      };
      Type partial = layout::withLayout(
          tile::withExtent(reduce.getType(), axis, space.extent(axis)),
          Layout::distributed(space, lanes, lay(warps, from.warps)));
      source =
          convert(b,
                  block::WarpReduceOp::create(b, partial, reduce.getKind(),
                                              source, axis),
                  Layout::distributed(space, lay(lanes, from.lanes), warps));
    }
    replace(reduce, block::WarpReduceOp::create(
                        b, reduce.getType(), reduce.getKind(), source, axis));
  }

  /// Only the first holder of an element updates it. The others need its
  /// result.
  void stage(Emitter &b, tile::AtomicOp atomic) {
    if (atomic.use_empty())
      return;
    Type type = atomic.getType();
    if (!tile::isTile(atomic)) {
      Type single = RankedTensorType::get(1, type);
      Layout copies = kernel.getBlocked(single, 0, 1);
      wrapResult(b, atomic, [&](Value old) {
        old = tile::SplatOp::create(b, layout::withLayout(single, copies), old);
        return tile::ItemOp::create(b, type, convert(b, old, copies));
      });
    } else if (getLayout(type).threads().unusedInputs()) {
      wrapResult(b, atomic,
                 [&](Value old) { return convert(b, old, getLayout(type)); });
    }
  }

  void stage(Emitter &b, block::DotOp dot) {
    const MatrixInstruction *instruction = kernel.getInstruction(dot);
    for (Side side : {Side::Lhs, Side::Rhs}) {
      OpOperand &operand = dot->getOpOperand(static_cast<unsigned>(side));
      Value tile = operand.get();
      if (!tile::isTile(tile))
        continue;
      const Layout &layout = getLayout(tile.getType());
      if (side == Side::Lhs && instruction && takesAsItLies(dot))
        continue;
      // A tile from outside the dot's loop is written once, before that loop
      // and its rings.
      Operation *user = tile.getParentBlock()->findAncestorOpInBlock(*dot);
      while (isa_and_present<block::RingOp>(user->getPrevNode()) &&
             !kernel.gpu.hasProducer())
        user = user->getPrevNode();
      b.setInsertionPoint(user);
      unsigned inner = layout.runInThread(0) > layout.runInThread(1) ? 0 : 1;
      operand.set(write(
          b, tile,
          kernel.getOperandBuffer(instruction, tile.getType(), side, inner)));
      if (side == Side::Lhs && instruction && instruction->isOfOneWarp() &&
          isa<LoopLikeOpInterface, block::RingOp>(user))
        keepInRegisters(b, dot);
    }
  }

  void stage(Emitter &b, tile::LoadOp load) {
    std::optional<Layout> coalesced = findCoalesced(load, load.getType());
    if (!coalesced)
      return;
    Layout wanted = getLayout(load.getType());
    load.getResult().setType(layout::withLayout(load.getType(), *coalesced));
    wrapResult(b, load, [&](Value tile) { return convert(b, tile, wanted); });
  }

  void stage(Emitter &b, tile::StoreOp store) {
    if (auto coalesced = findCoalesced(store, store.getValue().getType()))
      store.getValueMutable().assign(convert(b, store.getValue(), *coalesced));
  }

private:
  /// Whether the instruction of `dot` takes the left operand's registers.
  bool takesAsItLies(block::DotOp dot) const {
    const MatrixInstruction &instruction = *kernel.getInstruction(dot);
    layout::Shape shape = tile::getShape(dot.getLhs().getType());
    const Layout &layout = getLayout(dot.getLhs().getType());
    if (instruction.isOfOneWarp())
      return WarpTiling::around(layout, instruction, getLayout(dot.getType()),
                                shape[1])
          .has_value();
    return instruction.isFlexible &&
           layout ==
               instruction.getLayout(shape, kernel.warps, Split::RowsOnly);
  }

  /// Reads the left operand's buffer once, if a loop can afford to hold it.
  void keepInRegisters(Emitter &b, block::DotOp dot) const {
    RankedTensorType tile = block::getTileType(dot.getLhs().getType());
    Layout layout = WarpTiling(*kernel.getInstruction(dot),
                               getLayout(dot.getType()), tile.getDimSize(1))
                        .getLayout(Side::Lhs);
    Type kept = layout::withLayout(tile, layout);
    if (countBytesInThread(kept) <= kMaxKeptBytes)
      dot.getLhsMutable().assign(block::ReadOp::create(b, kept, dot.getLhs()));
  }

  /// A better layout for a wasteful access, if it is worth a detour.
  template <typename Op>
  std::optional<Layout> findCoalesced(Op op, Type type) {
    WindowFacts facts(op);
    int64_t bytes = int64_t{tile::getElementBytes(type)}
                    << layout::Space::around(tile::getShape(type)).totalBits();
    if (!facts.innerDim || op.getMask() || bytes < kMinDetourBytes ||
        bytes > kMaxDetourBytes ||
        !kernel.hasShortRuns(type, *facts.innerDim, kWastefulRunBytes))
      return std::nullopt;
    return kernel.getBlocked(type, *facts.innerDim, facts.vector);
  }

  const BlockKernel &kernel;
};

struct StageTiles : heddle::impl::StageTilesPassBase<StageTiles> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel) || failed(kernel->checkLayouts()))
      return signalPassFailure();
    TileStager stager(*kernel);
    kernel->function.getBody().walk([&](Operation *op) {
      Emitter b(op);
      TypeSwitch<Operation *>(op)
          .Case<layout::ConvertOp, tile::TakeOp, tile::ReduceOp, tile::AtomicOp,
                block::DotOp, tile::LoadOp, tile::StoreOp>(
              [&](auto op) { stager.stage(b, op); });
    });
    // The indices of exchanges and parts are now unused.
    eraseDeadOps(getOperation());
  }
};
} // namespace
