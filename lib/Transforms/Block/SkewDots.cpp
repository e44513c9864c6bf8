//===- SkewDots.cpp - Overlap a dot with the next iteration ---------------===//

#include "Registers.h"

#include "heddle/Analysis/BlockKernel.h"
#include "heddle/Support/ControlFlow.h"
#include "heddle/Support/Emitter.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Transforms/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_SKEWDOTSPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

// In attention's terms, the loop
//
//   for j:  S = Q K[j];  P = softmax(S);  O = rescale(O) + P V[j]
//
// becomes
//
//   S = Q K[0];  P = softmax(S);  O = rescale(O)
//   for j > 0:
//     issue S = Q K[j];  issue O += P V[j - 1]
//     await S;  compute softmax(S);  await O;  P = that;  O = rescale(O)
//   O += P V[last]

/// What a thread needs beside the tiles that are live while both dots run.
constexpr int64_t kSpareRegisters = 44;

namespace {
/// A loop of that form.
struct DotPair {
  scf::ForOp loop;
  block::DotOp first, second;
  block::AwaitOp firstAwait, secondAwait;
  /// The slot that the second dot reads.
  block::SlotOp slot;
  block::ReleaseOp release;
  /// The second dot's accumulator among the loop's variables.
  BlockArgument acc;
  /// The ops that must follow the wait for the second dot, in order.
  SetVector<Operation *> late;
};
} // namespace

static std::optional<DotPair> match(scf::ForOp loop) {
  SmallVector<block::DotOp> dots;
  loop.walk([&](block::DotOp dot) { dots.push_back(dot); });
  if (dots.size() != 2 || llvm::any_of(dots, [&](block::DotOp dot) {
        return dot->getParentOp() != loop || !dot.getInstruction() ||
               !isa<block::AwaitOp>(dot->getNextNode());
      }))
    return std::nullopt;
  DotPair found{loop, dots[0], dots[1],
                cast<block::AwaitOp>(dots[0]->getNextNode()),
                cast<block::AwaitOp>(dots[1]->getNextNode())};
  found.slot = found.second.getRhs().getDefiningOp<block::SlotOp>();
  found.release = dyn_cast<block::ReleaseOp>(found.secondAwait->getNextNode());
  // The second dot has a slot to itself, and only the next iteration needs it.
  if (!tile::isTile(found.second.getLhs()) || !found.slot || !found.release ||
      found.release.getSlot() != found.slot.getSlot() ||
      !found.slot->hasOneUse() || !found.slot.getSlot().hasNUses(2) ||
      !found.secondAwait->hasOneUse() ||
      *found.secondAwait->user_begin() != loop.getBody()->getTerminator())
    return std::nullopt;
  found.acc =
      loop.getRegionIterArg(found.secondAwait->use_begin()->getOperandNumber());

  // The accumulator reaches the second dot by element-wise ops, and nothing
  // else.
  for (Operation &op : *loop.getBody()) {
    bool isLate = false;
    op.walk([&](Operation *nested) {
      for (OpOperand &use : nested->getOpOperands())
        isLate |= &use != &found.second.getAccMutable() &&
                  (use.get() == found.acc ||
                   found.late.contains(use.get().getDefiningOp()));
    });
    if (isLate && !op.hasTrait<OpTrait::Elementwise>())
      return std::nullopt;
    if (isLate)
      found.late.insert(&op);
  }
  // The left operand is overwritten only once the dot has read the last one.
  Operation *narrow = found.second.getLhs().getDefiningOp();
  if (narrow && narrow->getParentOp() == loop && narrow->hasOneUse() &&
      narrow->hasTrait<OpTrait::Elementwise>())
    found.late.insert(narrow);
  return found;
}

static int64_t countRegisters(Value value) {
  if (!tile::isTile(value))
    return 0;
  return static_cast<int64_t>(
      llvm::divideCeil(countBytesInThread(value.getType()), 4));
}

/// Why the loop cannot afford to have both dots in flight, if it cannot.
static StringRef findObstacle(const BlockKernel &kernel, DotPair &pattern) {
  auto ring = pattern.slot.getRing().getDefiningOp<block::RingOp>();
  if (!ring || ring.getSlots() < 2 * ring.getPerStage())
    return "shared memory has room for only one stage";
  int64_t needed = kSpareRegisters + countRegisters(pattern.first) +
                   countRegisters(pattern.first.getLhs()) +
                   countRegisters(pattern.second.getLhs());
  for (Value variable : pattern.loop.getRegionIterArgs())
    needed += countRegisters(variable);
  if (needed >
      kernel.gpu.getConsumerRegisters(kernel.warps, kernel.gpu.copierRegisters))
    return "the tiles of both dots do not fit in registers at once";
  return {};
}

/// Two groups can take turns, unless the first dot reads what the loop has just
/// written: a group must not hold its turn at the barrier that this takes.
static bool takesTurns(const BlockKernel &kernel, DotPair &pattern) {
  return kernel.warps == 2 * kernel.getInstruction(pattern.first)->getWarps() &&
         llvm::none_of(pattern.first->getOperands(), [&](Value operand) {
           auto write = operand.getDefiningOp<block::WriteOp>();
           return write && pattern.loop->isAncestor(write);
         });
}

namespace {
/// Emits copies of the loop's body. The state between them is the loop's own
/// variables, with the accumulator as the second dot takes it, and then that
/// dot's left operand and slot.
class Skewer {
public:
  Skewer(DotPair &pattern, bool takesTurns)
      : p(pattern), b(pattern.loop), takesTurns(takesTurns),
        accIndex(pattern.acc.getArgNumber() - 1) {}

  void run() {
    scf::ForOp loop = p.loop;
    Value lower = loop.getLowerBound();
    Value runs = willRun(b, loop);
    auto skewed = [&] {
      Emitter::Values state =
          emitBody(lower, loop.getInitArgs(), /*isFirst=*/true);
      turn(block::TurnKind::Open);
      auto rest = scf::ForOp::create(
          b, b.add(lower, loop.getStep()), loop.getUpperBound(), loop.getStep(),
          state, [](OpBuilder &, Location, Value, ValueRange) {},
          loop.getUnsignedCmp());
      b.setInsertionPointToStart(rest.getBody());
      scf::YieldOp::create(b, emitBody(rest.getInductionVar(),
                                       rest.getRegionIterArgs(),
                                       /*isFirst=*/false));
      b.setInsertionPointAfter(rest);
      turn(block::TurnKind::Close);
      state = rest.getResults();
      state[accIndex] = finishSecond(issueSecond(state), state);
      state.truncate(loop.getNumResults());
      return state;
    };
    loop.replaceAllUsesWith(b.choose(
        runs, skewed, [&] { return Emitter::Values(loop.getInitArgs()); }));
    loop.erase();
  }

private:
  void turn(block::TurnKind kind) {
    if (takesTurns)
      block::TurnOp::create(b, p.first.getLoc(), kind);
  }

  Value issueSecond(ValueRange state) {
    IRMapping pending;
    pending.map(p.slot.getSlot(), state.back());
    Value buffer = b.clone(*p.slot, pending)->getResult(0);
    Operation *dot = b.clone(*p.second);
    dot->setOperands({state[state.size() - 2], buffer, state[accIndex]});
    return dot->getResult(0);
  }

  Value finishSecond(Value future, ValueRange state) {
    Operation *await = b.clone(*p.secondAwait);
    await->setOperands(future);
    cast<block::ReleaseOp>(b.clone(*p.release))
        .getSlotMutable()
        .assign(state.back());
    return await->getResult(0);
  }

  Emitter::Values emitBody(Value index, ValueRange state, bool isFirst) {
    IRMapping map;
    map.map(p.loop.getInductionVar(), index);
    map.map(p.loop.getRegionIterArgs(), state);
    Value future;
    for (Operation &op : p.loop.getBody()->without_terminator()) {
      if (p.late.contains(&op) || llvm::is_contained<Operation *>(
                                      {p.slot, p.secondAwait, p.release}, &op))
        continue;
      if (&op == p.second) {
        // The wait for this iteration's slot has just ended a basic block,
        // which keeps ptxas from lifting the await above the arithmetic.
        if (!isFirst)
          map.map(p.acc, finishSecond(future, state));
        for (Operation *late : p.late)
          b.clone(*late, map);
      } else if (&op == p.first && !isFirst) {
        turn(block::TurnKind::Take);
        b.clone(op, map);
        future = issueSecond(state);
        turn(block::TurnKind::Pass);
      } else if (auto await = dyn_cast<block::AwaitOp>(b.clone(op, map))) {
        await.setPending(isFirst ? 0 : 1);
      }
    }
    Emitter::Values next(p.loop.getYieldedValues());
    next[accIndex] = p.second.getAcc();
    next.append({p.second.getLhs(), p.slot.getSlot()});
    for (Value &value : next)
      value = map.lookupOrDefault(value);
    return next;
  }

  DotPair &p;
  Emitter b;
  bool takesTurns;
  unsigned accIndex;
};

struct SkewDots : heddle::impl::SkewDotsPassBase<SkewDots> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel) || failed(kernel->checkLayouts()))
      return signalPassFailure();
    kernel->function.walk([&](scf::ForOp loop) {
      std::optional<DotPair> pattern = match(loop);
      if (!pattern)
        return;
      if (StringRef obstacle = findObstacle(*kernel, *pattern);
          !obstacle.empty())
        return explain(pattern->second,
                       "it does not overlap the next iteration, as " +
                           obstacle);
      Skewer(*pattern, takesTurns(*kernel, *pattern)).run();
    });
  }
};
} // namespace
