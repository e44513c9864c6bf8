//===- DeferWork.cpp - Put off what a collective does not need ------------===//
//
// The backward pass of a linear layer computes two products, and the all-reduce
// of the input's gradient needs only one. This moves the weights' gradients
// from before that start to after it, where they run while it does.
//
//===----------------------------------------------------------------------===//

#include "Traffic.h"

#include "heddle/Transforms/Coll/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_DEFERWORKPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

/// A collective with this many products and calls before its done needs no
/// more.
constexpr unsigned kEnoughWork = 4;
/// How many ops before a start are looked at.
constexpr unsigned kReach = 256;
/// The operands that must live longer may be this many times the collective.
constexpr double kMaxHeld = 8;

namespace {
class Deferrer {
public:
  explicit Deferrer(func::FuncOp function)
      : function(function), scale(function) {}

  void run() {
    unsigned work = 0;
    for (Operation &op : function.front()) {
      work += isa<graph::ContractOp, graph::CallOp>(op) && !runsOnHost(&op);
      times[&op] = work;
    }
    for (auto start : llvm::to_vector(function.getOps<StartOpInterface>()))
      if (getDeadline(start) - times[start] < kEnoughWork && !isPinned(start) &&
          !fetchesArgument(start))
        fill(start);
  }

private:
  unsigned getDeadline(StartOpInterface start) const {
    return times.at(start.getDone());
  }

  /// Whether the work from `op` up is not for `start` to take.
  bool isLimit(Operation *op, bool isNeeded, StartOpInterface start) const {
    // One that waits for nothing is the border of a micro-batch.
    if (auto after = dyn_cast<graph::AfterOp>(op))
      return after.getEarlier().empty();
    if (!isMemoryEffectFree(op) || isPinned(op) || deferred.contains(op))
      return true;
    if (auto done = dyn_cast<DoneOp>(op))
      return isNeeded && !fetchesArgument(done.getStart());
    auto other = dyn_cast<StartOpInterface>(op);
    return other && !fetchesArgument(other) &&
           getDeadline(other) <= getDeadline(start);
  }

  void fill(StartOpInterface start) {
    DenseSet<Value> needed(llvm::from_range, start->getOperands()), held;
    double room = kMaxHeld * scale.getBytes(start);
    // From the last. Only those up to the first that takes time need to move.
    SmallVector<Operation *> spare;
    size_t count = 0;
    Operation *op = start->getPrevNode();
    for (unsigned left = kReach; op && left; op = op->getPrevNode(), --left) {
      bool isNeeded = llvm::any_of(op->getResults(), [&](Value result) {
        return needed.contains(result);
      });
      if (isLimit(op, isNeeded, start))
        break;
      if (isNeeded) {
        needed.insert_range(op->getOperands());
        continue;
      }
      spare.push_back(op);
      if (isLight(op) || isa<graph::AfterOp, StartOpInterface, DoneOp>(op))
        continue;
      for (Value operand : op->getOperands())
        if (Value source = skipLinks(operand);
            isa<OpResult>(source) && held.insert(source).second)
          room -= scale.getBytes(operand);
      if (room < 0)
        break;
      count = spare.size();
    }
    for (Operation *later : ArrayRef(spare).take_front(count)) {
      later->moveAfter(start);
      deferred.insert(later);
    }
  }

  func::FuncOp function;
  Scale scale;
  /// How many products and calls came up to each op, before any moved.
  DenseMap<Operation *, unsigned> times;
  /// No op is put off twice, which bounds the memory.
  DenseSet<Operation *> deferred;
};

struct DeferWork : heddle::impl::DeferWorkPassBase<DeferWork> {
  void runOnOperation() override {
    for (func::FuncOp function : findCommunicating(getOperation()))
      if (!function->hasAttr(kBlockingAttr))
        Deferrer(function).run();
  }
};
} // namespace

} // namespace heddle::coll
