//===- PrefetchGathers.cpp - Read a dot's rows an iteration ahead ---------===//

#include "Registers.h"

#include "heddle/Analysis/BlockKernel.h"
#include "heddle/Analysis/Indices.h"
#include "heddle/Support/Emitter.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Transforms/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_PREFETCHGATHERSPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

/// What a thread may hold of one loop's next tiles.
constexpr size_t kMaxAheadBytes = 128;

/// The dot in its own block that takes `tile`, and nothing else does.
static block::DotOp findSoleDot(Value tile) {
  while (tile.hasOneUse()) {
    Operation *user = *tile.user_begin();
    if (user->getBlock() != tile.getParentBlock())
      break;
    if (auto dot = dyn_cast<block::DotOp>(user))
      return dot;
    if (!user->hasTrait<OpTrait::Elementwise>() &&
        !isa<tile::TransposeOp, block::WriteOp>(user))
      break;
    tile = user->getResult(0);
  }
  return {};
}

/// The ops of `loop` that `gather` follows from, and then itself. There are
/// none unless the counter alone decides what they give.
static SmallVector<Operation *>
findSlice(tile::GatherOp gather, scf::ForOp loop, const MemoryUses &memory) {
  DenseSet<Operation *> needed{gather};
  SmallVector<Operation *> slice;
  for (Operation *op = gather; op; op = op->getPrevNode()) {
    if (!needed.contains(op))
      continue;
    bool reads = isa<tile::LoadOp, tile::GatherOp>(op) &&
                 !memory.isWritten(getAccessedView(op));
    if (op->getNumRegions() > 0 || !(reads || isMemoryEffectFree(op)))
      return {};
    for (Value operand : op->getOperands()) {
      if (llvm::is_contained(loop.getRegionIterArgs(), operand))
        return {};
      needed.insert(operand.getDefiningOp());
    }
    slice.push_back(op);
  }
  return llvm::to_vector<6>(llvm::reverse(slice));
}

/// The loop now carries the gather's tile. The last iteration reads one that is
/// not needed, which does no harm, as accesses keep to their bounds.
static scf::ForOp rotate(scf::ForOp loop, ArrayRef<Operation *> slice,
                         block::DotOp dot) {
  Value gathered = slice.back()->getResult(0);
  auto read = [&](Emitter &b, Value counter) {
    IRMapping copies;
    copies.map(loop.getInductionVar(), counter);
    for (Operation *op : slice)
      b.clone(*op, copies);
    return copies.lookup(gathered);
  };
  Emitter b(loop);
  Value first = read(b, loop.getLowerBound());
  b.setInsertionPoint(dot);
  Value next = read(b, b.add(loop.getInductionVar(), loop.getStep()));
  explain(next.getDefiningOp(), "only a window can enter a ring, so it is read "
                                "an iteration ahead");
  IRRewriter rewriter(loop.getContext());
  return cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, first, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
        gathered.replaceAllUsesWith(carried.front());
        return SmallVector<Value>{next};
      }));
}

static void prefetch(scf::ForOp loop, const MemoryUses &memory) {
  size_t room = kMaxAheadBytes;
  for (auto gather : llvm::to_vector(loop.getOps<tile::GatherOp>())) {
    block::DotOp dot = findSoleDot(gather);
    if (!dot || !isInLoop(gather) ||
        !getRowFacts(gather.getView(), gather.getIndices()).innerDim)
      continue;
    size_t bytes = countBytesInThread(gather.getType());
    if (bytes > room) {
      explain(gather, "it is not pipelined, as two of its tiles do not fit in "
                      "registers");
    } else if (auto slice = findSlice(gather, loop, memory);
               slice.empty() || memory.isOrdered()) {
      explain(gather, "it is not pipelined, as it depends on more than the "
                      "loop's counter and tensors that nothing writes");
    } else {
      loop = rotate(loop, slice, dot);
      room -= bytes;
    }
  }
}

namespace {
struct PrefetchGathers
    : heddle::impl::PrefetchGathersPassBase<PrefetchGathers> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel) || failed(kernel->checkLayouts()))
      return signalPassFailure();
    MemoryUses memory(kernel->function);
    kernel->function.walk([&](scf::ForOp loop) { prefetch(loop, memory); });
    eraseDeadOps(getOperation());
  }
};
} // namespace
