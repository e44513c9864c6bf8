//===- HoistCollectives.cpp - Start at the producer, wait at the reader ---===//

#include "Sequence.h"
#include "Traffic.h"

#include "heddle/Transforms/Coll/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_HOISTCOLLECTIVESPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

/// The ops that have no place of their own, and go just before their first
/// reader: dones, fetches, and the links that follow those or an argument.
static DenseSet<Operation *> findFloating(func::FuncOp function) {
  DenseSet<Operation *> floating;
  auto floats = [&](Value tensor) {
    return isa<BlockArgument>(tensor) ||
           floating.contains(tensor.getDefiningOp());
  };
  for (Operation &op : function.front())
    if (isLight(&op)
            ? op.getNumOperands() <= 1 && llvm::all_of(op.getOperands(), floats)
            : isFetch(&op) || (isa<DoneOp>(op) && !isPinned(&op)))
      floating.insert(&op);
  return floating;
}

/// Whether `op` should follow its operands at once, as what frees their memory
/// or takes them off the device's hands does.
static bool isEager(Operation *op) {
  if (isa<StartOpInterface>(op))
    return !isFetch(op) && !isPinned(op);
  return runsOnHost(op) && !isLink(op) && isMemoryEffectFree(op);
}

static void hoist(func::FuncOp function) {
  DenseSet<Operation *> floating = findFloating(function);
  Sequence sequence(function.front(), [](Operation *op) {
    auto done = dyn_cast<DoneOp>(op);
    return isLight(op) || fetchesArgument(done ? done.getStart() : op);
  });
  // What is ready from the outset has no producer to follow.
  while (sequence.takeReady())
    continue;

  // A start that leads to another, or to work on the host, is waited for once a
  // window of such starts has followed it. The rest of its chain then moves up.
  Scale scale(function);
  double window = 2 * scale.getWindow(false), chainedBytes = 0;
  std::queue<StartOpInterface> chained;
  auto place = [&](Operation *op) {
    sequence.place(op);
    auto start = dyn_cast<StartOpInterface>(op);
    if (!start || isPinned(op) ||
        allReaders(start.getDone(), std::not_fn(isEager)))
      return;
    chainedBytes += scale.getBytes(start);
    chained.push(start);
    for (; chained.size() > 1 && chainedBytes > window; chained.pop()) {
      chainedBytes -= scale.getBytes(chained.front());
      sequence.place(chained.front().getDone());
    }
  };
  // A gradient that has left for the host should not stay for its norm's sake.
  bool offloads = !function.getOps<TransferOp>().empty();
  auto isTotal = [](Operation *op) {
    return isa<graph::ReduceOp>(op) &&
           graph::getShape(op->getResult(0)).empty();
  };
  for (Operation *op : sequence.getOps().drop_back()) {
    if (!floating.contains(op) && !sequence.isPlaced(op))
      place(op);
    while (Operation *ready = sequence.takeReady())
      if (isEager(ready) || (offloads && isTotal(ready)))
        place(ready);
  }
  sequence.commit();
}

namespace {
struct HoistCollectives
    : heddle::impl::HoistCollectivesPassBase<HoistCollectives> {
  void runOnOperation() override {
    llvm::for_each(findCommunicating(getOperation()), hoist);
  }
};
} // namespace

} // namespace heddle::coll
