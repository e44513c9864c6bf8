//===- FormRings.cpp - Send a dot's loads through a ring ------------------===//

#include "heddle/Analysis/BlockKernel.h"
#include "heddle/Analysis/Decoded.h"
#include "heddle/Analysis/ProducerSlice.h"
#include "heddle/Analysis/ProgramOrder.h"
#include "heddle/Support/Emitter.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Transforms/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_FORMRINGSPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

namespace {
/// A load as dots want it in shared memory.
struct Copy {
  tile::LoadOp load;
  SmallVector<int32_t, 2> dims;
  block::BufferType type;
  /// Each with its own view of the buffer, which may be the transpose.
  SmallVector<std::pair<OpOperand *, block::BufferType>> readers;
  /// If threads read it instead: the ops from the load to its dot.
  SmallVector<Operation *, 0> decoders;
};

/// The copies that fill one slot. It is held from `first` to `last`, which are
/// in the block of the loads.
struct Hold {
  Operation *first = nullptr;
  Operation *last = nullptr;
  SmallVector<Copy, 2> copies;

  block::RingType getType() const {
    return block::RingType::get(
        first->getContext(),
        llvm::map_to_vector(copies, [](auto &copy) { return copy.type; }));
  }
};

/// Holds that never overlap take turns in one ring. That is how two loops, or
/// the keys and values of one, share their memory.
struct Ring {
  block::RingType type;
  SmallVector<Hold *> holds;
};

class RingFormer {
public:
  explicit RingFormer(const BlockKernel &kernel)
      : kernel(kernel), memory(kernel.function), slice(memory),
        order(kernel.function) {}

  void run() {
    kernel.function.walk([&](block::DotOp dot) {
      for (Side side : {Side::Lhs, Side::Rhs}) {
        collect(dot, side);
        for (tile::LoadOp load :
             findCodeLoads(dot->getOperand(static_cast<unsigned>(side))))
          collectCodes(dot, load);
      }
    });
    SmallVector<Hold *> sorted;
    for (auto &[first, hold] : holds)
      sorted.push_back(&hold);
    llvm::sort(sorted, [&](Hold *lhs, Hold *rhs) {
      return order.getStart(lhs->first) < order.getStart(rhs->first);
    });
    if (kernel.gpu.hasProducer())
      makeProducersRings(sorted);
    else
      makeLoopsRings(sorted);
    for (Hold *hold : sorted) {
      if (block::RingOp ring = ringOf.lookup(hold))
        emit(*hold, ring);
      else
        explain(
            hold->copies.front().load,
            "it is not pipelined, as shared memory has no room for its ring");
    }
    for (Operation *op : llvm::reverse(replaced))
      if (op->use_empty())
        op->erase();
  }

private:
  void makeRing(OpBuilder &builder, const Ring &ring, unsigned perStage) {
    auto op =
        block::RingOp::create(builder, ring.holds.front()->first->getLoc(),
                              ring.type, perStage, nullptr, nullptr, nullptr);
    for (Hold *hold : ring.holds)
      ringOf[hold] = op;
  }

  void makeProducersRings(ArrayRef<Hold *> sorted) {
    SmallVector<Ring> rings = share(sorted);
    dropUntilFit(rings);
    OpBuilder builder(&kernel.function.front().front());
    for (const Ring &ring : rings)
      makeRing(builder, ring, countPerStage(ring));
  }

  /// Without a producer, a ring lasts as long as its loop. Registers are the
  /// second stage of a loop that has no direct copy, so it needs one slot.
  void makeLoopsRings(ArrayRef<Hold *> sorted) {
    llvm::MapVector<Operation *, SmallVector<Ring>> loops;
    for (Hold *hold : sorted)
      loops[hold->first->getParentOp()].push_back({hold->getType(), {hold}});
    for (auto &[loop, rings] : loops) {
      dropUntilFit(rings);
      bool hasDirect = llvm::any_of(rings, [&](const Ring &ring) {
        return llvm::any_of(ring.holds.front()->copies, [&](const Copy &copy) {
          return kernel.findDirectObstacle(copy.type, copy.load, copy.dims)
              .empty();
        });
      });
      OpBuilder builder(loop);
      for (const Ring &ring : rings)
        makeRing(builder, ring, hasDirect ? 1 : 0);
    }
  }

  /// Why a producer cannot issue `load`. If it can, the load joins its slice.
  StringRef findObstacle(tile::LoadOp load) {
    unsigned producer = kernel.gpu.producerWarps;
    if (kernel.warps < producer ||
        (kernel.warps + producer) * kernel.gpu.warpSize > kernel.gpu.maxThreads)
      return "a block of this many warps has no producer";
    if (!producer && (!isa<scf::ForOp>(load->getParentOp()) || !isInLoop(load)))
      return "it is not directly in a for loop";
    if (memory.isOrdered())
      return "an ordered atomic or a grid_sync fixes the order of all accesses";
    if (memory.isWritten(load.getView()))
      return "the kernel writes this tensor, or one that overlaps it";
    if (load.getMask())
      return "it has a mask; a slice of the view can set the same bounds";
    if (!slice.add(load))
      return "its address or control flow depends on a tile, or on a tensor "
             "that the kernel writes";
    return {};
  }

  void collect(block::DotOp dot, Side side) {
    OpOperand &operand = dot->getOpOperand(static_cast<unsigned>(side));
    auto transpose = operand.get().getDefiningOp<tile::TransposeOp>();
    auto load = (transpose ? transpose.getSource() : operand.get())
                    .getDefiningOp<tile::LoadOp>();
    if (!load || (!kernel.gpu.hasProducer() && !isInLoop(load)))
      return;
    if (StringRef obstacle = findObstacle(load); !obstacle.empty())
      return explain(load, "it is not pipelined, as " + obstacle);
    replaced.insert(load);
    SmallVector<int32_t, 2> dims(load.getDims());
    if (transpose) {
      replaced.insert(transpose);
      dims = {dims[transpose.getPermutation()[0]],
              dims[transpose.getPermutation()[1]]};
    }
    block::BufferType type = kernel.getOperandBuffer(
        kernel.getInstruction(dot), operand.get().getType(), side,
        WindowFacts(load.getView(), load.getOffsets(), dims)
            .innerDim.value_or(1));

    Block *home = load->getBlock();
    auto isSame = [&](const Copy &other) {
      return other.load == load &&
             (other.dims == dims ? other.type : other.type.transpose()) == type;
    };
    Operation *first = home->findAncestorOpInBlock(*dot);
    for (Operation *earlier : firstReaders[load])
      if (llvm::any_of(holds[earlier].copies, isSame))
        first = earlier;
    Hold &hold = holds[first];
    Copy *copy = llvm::find_if(hold.copies, isSame);
    if (copy == hold.copies.end()) {
      copy = &hold.copies.emplace_back(Copy{load, dims, type, {}, {}});
      firstReaders[load].push_back(first);
    }
    copy->readers.emplace_back(&operand, type);
    hold.first = first;
    extend(hold, dot);
  }

  /// A future is read until it has been awaited.
  void extend(Hold &hold, block::DotOp dot) const {
    hold.last = hold.first->getBlock()->findAncestorOpInBlock(
        kernel.isFuture(dot) ? **dot->user_begin() : *dot.getOperation());
  }

  /// Codes wait in a ring as they are, if only `dot` needs their values.
  void collectCodes(block::DotOp dot, tile::LoadOp load) {
    SmallVector<Operation *, 0> decoders;
    for (Operation *op = load; op != dot; op = *op->user_begin()) {
      if (!op->hasOneUse() || op->getBlock() != dot->getBlock())
        return;
      decoders.push_back(op);
    }
    if (load.getDims().size() != 2 || !isInLoop(load))
      return;
    if (StringRef obstacle = findObstacle(load); !obstacle.empty())
      return explain(load, "it is not pipelined, as " + obstacle);
    replaced.insert(load);
    WindowFacts facts(load);
    decoders.erase(decoders.begin());
    Hold &hold = holds[dot];
    hold.copies.push_back(
        {load,
         SmallVector<int32_t, 2>(load.getDims()),
         kernel.getPanels(load.getType(), facts.innerDim.value_or(1)),
         {},
         decoders});
    hold.first = dot;
    if (!hold.last)
      extend(hold, dot);
  }

  SmallVector<Ring> share(ArrayRef<Hold *> sorted) const {
    SmallVector<Ring> rings;
    for (Hold *hold : sorted) {
      block::RingType type = hold->getType();
      Ring *ring = llvm::find_if(rings, [&](const Ring &ring) {
        return ring.type == type && order.getEnd(ring.holds.back()->last) <
                                        order.getStart(hold->first);
      });
      if (ring == rings.end())
        ring = &rings.emplace_back(Ring{type, {}});
      ring->holds.push_back(hold);
    }
    return rings;
  }

  /// Rings hold their memory from the kernel's start. The loads of one that is
  /// dropped need a buffer as large as its slot, but only while they are read.
  void dropUntilFit(SmallVector<Ring> &rings) const {
    int64_t bytes = 0;
    for (const Ring &ring : rings)
      bytes += ring.type.getSlotBytes();
    // A producer's rings also have barriers.
    int64_t room = kernel.gpu.sharedBytes - (kernel.gpu.hasProducer() ? 1 : 0);
    int64_t buffer = 0;
    while (!rings.empty() && bytes + buffer > room) {
      int64_t slot = rings.pop_back_val().type.getSlotBytes();
      bytes -= slot;
      buffer = std::max(buffer, slot);
    }
  }

  /// The most slots of `ring` that one iteration of a loop takes.
  static unsigned countPerStage(const Ring &ring) {
    DenseMap<Block *, unsigned> counts;
    unsigned most = 0;
    for (Hold *hold : ring.holds)
      if (isInLoop(hold->first))
        most = std::max(most, ++counts[hold->first->getBlock()]);
    return most;
  }

  void chooseEngine(const Copy &copy, block::CopyInOp op) const {
    WindowFacts facts(op.getView(), op.getOffsets(), copy.dims);
    // The engine knows only the tensor's own bounds, and fills with zeros.
    StringRef obstacle =
        kernel.findEngineObstacle(copy.type, op.getView(), copy.dims);
    op.setEngine(obstacle.empty());
    op.setThreads(!obstacle.empty() || facts.isNarrowed ||
                  !facts.startsAligned || op.getFill());
    if (!obstacle.empty())
      explain(op, "threads copy it, as " + obstacle);
    else if (!facts.startsAligned)
      explain(op, "threads copy the tiles whose inner offset is no multiple "
                  "of 16 bytes");
    else if (op.getThreads())
      explain(op, "threads copy the tiles that the slice or the fill affects");
  }

  void chooseDirect(const Copy &copy, block::CopyInOp op) const {
    StringRef obstacle =
        kernel.findDirectObstacle(copy.type, copy.load, copy.dims);
    op.setEngine(obstacle.empty());
    op.setThreads(!obstacle.empty());
    if (!obstacle.empty())
      explain(op, "it goes through registers, as " + obstacle);
  }

  void emit(Hold &hold, block::RingOp ring) {
    Emitter b(hold.first);
    b.setLoc(hold.copies.front().load.getLoc());
    Value empty = block::AcquireOp::create(b, b.getI32Type(), ring);
    for (auto [index, copy] : llvm::enumerate(hold.copies)) {
      tile::LoadOp load = copy.load;
      auto op = block::CopyInOp::create(b, load.getLoc(), ring, empty, index,
                                        load.getView(), load.getOffsets(),
                                        load.getFill(), copy.dims);
      if (kernel.gpu.hasProducer())
        chooseEngine(copy, op);
      else
        chooseDirect(copy, op);
    }
    block::CommitOp::create(b, ring, empty);

    const auto &readers = hold.copies.front().readers;
    b.setLoc((readers.empty() ? hold.first : readers.front().first->getOwner())
                 ->getLoc());
    Value full = block::WaitOp::create(b, b.getI32Type(), ring);
    SmallVector<Operation *> decoders;
    for (auto [index, copy] : llvm::enumerate(hold.copies)) {
      for (auto [reader, type] : copy.readers)
        reader->set(block::SlotOp::create(b, type, ring, full, index));
      if (!copy.readers.empty())
        continue;
      Value slot = block::SlotOp::create(b, copy.type, ring, full, index);
      copy.load.getResult().replaceAllUsesWith(block::ReadOp::create(
          b, copy.load.getLoc(), copy.load.getType(), slot));
      llvm::append_range(decoders, copy.decoders);
    }
    llvm::sort(decoders, [&](Operation *lhs, Operation *rhs) {
      return order.getStart(lhs) < order.getStart(rhs);
    });
    for (Operation *op : decoders)
      op->moveBefore(hold.first);
    b.setInsertionPointAfter(hold.last);
    block::ReleaseOp::create(b, ring, full);
  }

  const BlockKernel &kernel;
  MemoryUses memory;
  ProducerSlice slice;
  ProgramOrder order;
  /// By the op before which the slot is filled.
  llvm::MapVector<Operation *, Hold> holds;
  DenseMap<Operation *, SmallVector<Operation *, 1>> firstReaders;
  DenseMap<Hold *, block::RingOp> ringOf;
  SetVector<Operation *> replaced;
};

struct FormRings : heddle::impl::FormRingsPassBase<FormRings> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel))
      return signalPassFailure();
    RingFormer(*kernel).run();
  }
};
} // namespace
