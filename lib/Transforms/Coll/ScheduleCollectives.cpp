//===- ScheduleCollectives.cpp - Move starts and dones apart --------------===//
//
// A list scheduler, which keeps the order that it finds but for three things.
// Fetches start a window of bytes ahead of their readers. A done comes when the
// next op needs it, or when the starts since then fill a window. And before an
// op waits, later work that is ready runs, up to a window of results.
//
//===----------------------------------------------------------------------===//

#include "Sequence.h"
#include "Traffic.h"

#include "heddle/Transforms/Coll/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_SCHEDULECOLLECTIVESPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

/// Work whose results take memory runs at most this many ops early.
constexpr unsigned kReach = 256;

namespace {
class Scheduler {
public:
  explicit Scheduler(func::FuncOp function)
      : sequence(function.front(), isLight), ops(sequence.getOps()),
        scale(function), fetchWindow(scale.getWindow(true)),
        drainWindow(scale.getWindow(false)), credits(ops.size()) {
    for (Operation *op : ops)
      if (auto done = dyn_cast<DoneOp>(op))
        dones[op] = done;
      else if (DoneOp earlier =
                   isLink(op) ? findDone(op->getOperand(0)) : DoneOp())
        dones[op] = earlier;
      else if (isFetch(op))
        fetches.push(cast<StartOpInterface>(op));
      else if (isa<StartOpInterface>(op) && isPinned(op))
        fences.push(sequence.getIndex(op));
    // A start that is ready from the outset has no producer to follow.
    while (Operation *op = sequence.takeReady())
      consider(op);
  }

  void run() {
    for (auto [index, op] : llvm::enumerate(ops.drop_back())) {
      frontier = index;
      // The other stage may count on the wait being no earlier.
      if (auto done = dyn_cast<DoneOp>(op); done && isPinned(done))
        track(done.getStart());
      if (dones.contains(op))
        continue;
      for (startAll(); !sequence.isPlaced(op); startAll())
        if (sequence.isReady(op))
          place(op);
        else if (StartOpInterface start = findAwaited(op);
                 hasArrived(start) || !runAhead())
          wait(start);
      aheadBytes -= credits[index];
    }
    sequence.commit();
  }

private:
  /// Starts along one set of axes that have not been waited for, oldest first.
  struct Lane {
    std::deque<StartOpInterface> starts;
    double bytes = 0;
    unsigned count = 0;
  };

  DoneOp findDone(Value tensor) const {
    return dones.lookup(tensor.getDefiningOp());
  }

  void place(Operation *op) {
    sequence.place(op);
    auto start = dyn_cast<StartOpInterface>(op);
    if (!start) {
      work += !isLight(op) && !isa<graph::AfterOp>(op);
      return;
    }
    started[op] = work;
    if (isPinned(op))
      fences.pop();
    else if (!isFetch(op))
      track(start);
    else if (!admitted.contains(op))
      admitThrough(start);
  }

  void track(StartOpInterface start) {
    Lane &lane = lanes[start.getOver()];
    lane.starts.push_back(start);
    lane.bytes += scale.getBytes(start);
    ++lane.count;
    tracked.insert(start);
    // With two in flight, the link is busy while the older is waited for.
    for (; lane.count > 2 && lane.bytes > drainWindow; lane.starts.pop_front())
      wait(lane.starts.front());
  }

  /// Places a done with its links, which may copy a result and free its source.
  void wait(StartOpInterface start) {
    Operation *done = start.getDone();
    if (sequence.isPlaced(done))
      return;
    if (tracked.erase(start)) {
      Lane &lane = lanes[start.getOver()];
      lane.bytes -= scale.getBytes(start);
      --lane.count;
    } else if (admitted.contains(start)) {
      fetchBytes -= scale.getBytes(start);
      --fetchCount;
    }
    IndexQueue links;
    for (links.push(sequence.getIndex(done)); !links.empty();) {
      Operation *op = ops[links.top()];
      links.pop();
      sequence.place(op);
      for (Operation *user : op->getUsers())
        if (isLink(user))
          links.push(sequence.getIndex(user));
    }
  }

  /// The first collective that the next op lacks.
  StartOpInterface findAwaited(Operation *op) const {
    Operation *first = nullptr;
    for (Value operand : op->getOperands())
      if (DoneOp done = findDone(operand);
          done && !sequence.isPlaced(done) &&
          (!first ||
           sequence.getIndex(done.getStart()) < sequence.getIndex(first)))
        first = done.getStart();
    return cast<StartOpInterface>(first);
  }

  /// Whether it is taken to have ended, as a parameter fetched in good time is.
  /// Spare work is better kept for a collective that could not start early.
  bool hasArrived(StartOpInterface start) const {
    return fetchesArgument(start) && !start->hasAttr(kChunkAttr) &&
           started.at(start) < work;
  }

  void admit() {
    StartOpInterface start = fetches.front();
    fetches.pop();
    admitted.insert(start);
    unstarted.push_back(start);
    fetchBytes += scale.getBytes(start);
    ++fetchCount;
  }

  void admitThrough(StartOpInterface start) {
    while (!admitted.contains(start))
      admit();
  }

  /// Starts what should start by now.
  void startAll() {
    while (Operation *op = sequence.takeReady())
      if (isa<StartOpInterface>(op) && !isPinned(op) && !isFetch(op))
        place(op);
      else
        consider(op);
    while (!fetches.empty() &&
           (!fetchCount ||
            fetchBytes + scale.getBytes(fetches.front()) <= fetchWindow))
      admit();
    llvm::erase_if(unstarted, [&](StartOpInterface start) {
      if (!sequence.isPlaced(start) && prepare(start))
        place(start);
      return sequence.isPlaced(start);
    });
  }

  /// Whether a fetch can start. Where it follows another, that is waited for as
  /// soon as some work has run beside it.
  bool prepare(StartOpInterface fetch) {
    for (Value input : fetch->getOperands())
      if (DoneOp done = findDone(input); done && !isPinned(done) &&
                                         sequence.isPlaced(done.getStart()) &&
                                         started[done.getStart()] < work)
        wait(done.getStart());
    return sequence.isReady(fetch);
  }

  /// Notes a ready op that could fill a wait. A map counts if it is a result.
  void consider(Operation *op) {
    if (isa<graph::GraphDialect>(op->getDialect()) && isMemoryEffectFree(op) &&
        (!isLight(op) ||
         (op->getNumOperands() > 1 &&
          llvm::any_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>))))
      spare.push(sequence.getIndex(op));
  }

  bool runAhead() {
    while (!spare.empty() && sequence.isPlaced(ops[spare.top()]))
      spare.pop();
    if (spare.empty() || (!fences.empty() && fences.front() < spare.top()))
      return false;
    unsigned index = spare.top();
    Operation *op = ops[index];
    bool leaves = isLight(op) || allReaders(op, [](Operation *reader) {
                    return isa<func::ReturnOp, StartOpInterface>(reader) &&
                           !isFetch(reader);
                  });
    if (!leaves) {
      double bytes = scale.getBytes(op->getResults());
      if (index > frontier + kReach ||
          aheadBytes + bytes > std::max(fetchWindow, drainWindow))
        return false;
      aheadBytes += credits[index] = bytes;
    }
    place(op);
    return true;
  }

  Sequence sequence;
  ArrayRef<Operation *> ops;
  Scale scale;
  double fetchWindow, drainWindow;
  /// For a done, and each link that follows one, that done.
  DenseMap<Operation *, DoneOp> dones;

  /// The index of the first op that is to be placed.
  unsigned frontier = 0;
  /// The indices of the pinned starts to come, which no work overtakes.
  std::queue<unsigned> fences;
  /// How many ops that take time are placed, now and at each start.
  unsigned work = 0;
  DenseMap<Operation *, unsigned> started;

  DenseMap<Attribute, Lane> lanes;
  DenseSet<Operation *> tracked;

  /// A fetch is admitted to the window in the order of use, whether it can
  /// start or not, and leaves it at its done.
  std::queue<StartOpInterface> fetches;
  DenseSet<Operation *> admitted;
  SmallVector<StartOpInterface> unstarted;
  double fetchBytes = 0;
  unsigned fetchCount = 0;

  /// Ops that could run early, and what those that did hold until their turn.
  IndexQueue spare;
  std::vector<double> credits;
  double aheadBytes = 0;
};

struct ScheduleCollectives
    : heddle::impl::ScheduleCollectivesPassBase<ScheduleCollectives> {
  void runOnOperation() override {
    for (func::FuncOp function : findCommunicating(getOperation())) {
      if (!function->hasAttr(kBlockingAttr)) {
        Scheduler(function).run();
        continue;
      }
      for (DoneOp done : llvm::to_vector(function.getOps<DoneOp>()))
        if (!isPinned(done))
          done->moveAfter(done.getStart());
    }
  }
};
} // namespace

} // namespace heddle::coll
