//===- InterleaveStages.cpp - One forward, one backward -------------------===//
//
// Let a move take one tick and all else none, and let micro-batch m start at
// tick 2m. On stage s of S, its forward pass then runs at 2m + s, and its
// backward pass at 2m + 2(S - 1) - s. That is also the tick of the forward pass
// of m + S - 1 - s, which has made fewer hops and so goes first:
//
//   tick      0   1   2   3   4      5      6      7   8   9   10
//   stage 0   F0      F1      F2 B0         F3 B1      B2      B3
//   stage 1       F0      F1 B0      F2 B1         F3 B2   B3
//   stage 2           F0 B0   F1 B1         F2 B2      F3 B3
//
// Nothing here knows a forward pass from a backward one, or counts the stages.
// So skip connections and tied weights need no rules of their own.
//
//===----------------------------------------------------------------------===//

#include "Stages.h"

#include "heddle/Transforms/Coll/Passes.h"

#include <map>

namespace heddle {
#define GEN_PASS_DEF_INTERLEAVESTAGESPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

namespace {
struct Moment {
  int64_t tick = 0, hops = 0;

  auto operator<=>(const Moment &) const = default;
  Moment afterMove() const { return {tick + 1, hops + 1}; }
};

constexpr Moment kEnd{INT64_MAX, 0};

class Timetable {
public:
  explicit Timetable(func::FuncOp function)
      : body(function.front()), homes(findHomes(function)) {}

  void sort();
  /// Drops each wait of a `graph.after` for what another stage computes.
  void forgetOtherStages();

private:
  void findEarliest(Operation *op);
  void delay(Operation *op);

  Block &body;
  DenseMap<Value, StageAttr> homes;
  DenseMap<Operation *, Moment> moments;
  /// The ops that depend on a micro-batch.
  DenseSet<Operation *> batched;
  /// The tick of micro-batch 0, the last number, and the last tick so far.
  int64_t origin = 0, number = 0, latest = 0;
};
} // namespace

void Timetable::findEarliest(Operation *op) {
  Moment moment;
  if (auto mark = dyn_cast<MicroBatchOp>(op)) {
    // Where the numbers fall another batch begins, once this one has drained.
    if (mark.getNumber() < number)
      origin = latest + 1;
    number = mark.getNumber();
    moment.tick = origin + 2 * number;
    batched.insert(op);
  }
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (!source)
      continue;
    Moment ready = moments.lookup(source);
    if (isa<MoveOp>(source))
      ready = ready.afterMove();
    // What is recomputed waits until the gradient would have come.
    if (auto after = dyn_cast<graph::AfterOp>(op))
      if (StageAttr home = homes.lookup(after), other = homes.lookup(operand);
          home && other && home != other)
        ready = ready.afterMove();
    moment = std::max(moment, ready);
    if (batched.contains(source))
      batched.insert(op);
  }
  moments[op] = moment;
  latest = std::max(latest, moment.tick);
}

/// Work on weights alone, or of no stage, waits for its first use. So does a
/// move of a result, which would hold up those that the pipeline waits for.
void Timetable::delay(Operation *op) {
  if (op->use_empty())
    return;
  Moment first = kEnd;
  for (Operation *user : op->getUsers())
    first = std::min(first, moments.lookup(user));
  if (!batched.contains(op) || !homes.contains(op->getResult(0)) ||
      (isa<MoveOp>(op) && first == kEnd))
    moments[op] = first;
}

void Timetable::sort() {
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  for (Operation *op : ops)
    findEarliest(op);
  moments[body.getTerminator()] = kEnd;
  for (Operation *op : llvm::reverse(ops))
    delay(op);
  std::map<Moment, SmallVector<Operation *>> slots;
  for (Operation *op : ops)
    slots[moments.lookup(op)].push_back(op);
  for (auto &[moment, slot] : slots)
    for (Operation *op : slot)
      op->moveBefore(body.getTerminator());
}

void Timetable::forgetOtherStages() {
  for (auto after : body.getOps<graph::AfterOp>())
    after.getEarlierMutable().assign(
        llvm::filter_to_vector(after.getEarlier(), [&](Value earlier) {
          return !homes.contains(earlier) ||
                 homes.lookup(earlier) == homes.lookup(after);
        }));
}

namespace {
struct InterleaveStages
    : heddle::impl::InterleaveStagesPassBase<InterleaveStages> {
  void runOnOperation() override {
    func::FuncOp function = graph::getFunction(getOperation());
    if (!function || function.isExternal())
      return;
    auto marks = llvm::to_vector(function.getOps<MicroBatchOp>());
    if (getMesh(function)) {
      Timetable timetable(function);
      if (!marks.empty() && !function.getOps<MoveOp>().empty())
        timetable.sort();
      timetable.forgetOtherStages();
    }
    for (MicroBatchOp mark : marks) {
      mark.replaceAllUsesWith(mark.getSource());
      mark.erase();
    }
  }
};
} // namespace

} // namespace heddle::coll
