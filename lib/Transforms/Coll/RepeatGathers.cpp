//===- RepeatGathers.cpp - Fetch a parameter again for a distant use ------===//

#include "Starts.h"
#include "Traffic.h"

#include "heddle/Transforms/Coll/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace heddle {
#define GEN_PASS_DEF_REPEATGATHERSPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

namespace {
/// Gives each reader of a fetched argument a copy that is still fresh. One goes
/// stale once a window of other bytes has been fetched since it was last read.
class Repeater {
public:
  explicit Repeater(func::FuncOp function)
      : function(function), scale(function), window(scale.getWindow(true)),
        builder(function.getContext()) {}

  void run() {
    for (Operation &op : function.front()) {
      if (classify(&op))
        continue;
      builder.setInsertionPoint(&op);
      for (OpOperand &operand : op.getOpOperands())
        if (derived.lookup(operand.get()).isFetched)
          operand.set(getFresh(operand.get()));
    }
    eraseUnused(function);
  }

private:
  /// How a tensor comes from one argument alone.
  struct Derivation {
    unsigned steps = 0;
    bool isFetched = false;
  };

  struct Copy {
    Value tensor;
    /// The clock when it was last read.
    double read = 0;
  };

  /// Records what `op` gives, if it takes an argument one step further.
  bool classify(Operation *op) {
    constexpr unsigned kMaxSteps = 32;
    bool fetches = isFetch(op) && op->getNumOperands() == 1;
    if (!fetches && !isLink(op) && !isa<graph::AfterOp, DoneOp>(op))
      return false;
    Value source = op->getOperand(0);
    Derivation from = derived.lookup(source);
    if ((!from.steps && !isa<BlockArgument>(source)) ||
        (from.steps >= kMaxSteps && !isa<DoneOp>(op)))
      return false;
    derived[op->getResult(0)] = {from.steps + 1, from.isFetched || fetches};
    // Those that it waits for are read as by any other op.
    return !isa<graph::AfterOp>(op) || from.isFetched;
  }

  Value getFresh(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    if (!op)
      return tensor;
    // A new fetch is apart from the first, and may start before it is needed.
    if (auto after = dyn_cast<graph::AfterOp>(op))
      return getFresh(after.getSource());
    if (auto done = dyn_cast<DoneOp>(op))
      return fetch(done);
    Value source = getFresh(op->getOperand(0));
    Value &copy = copies[tensor].tensor;
    if (!copy || !derived[tensor].isFetched ||
        copy.getDefiningOp()->getOperand(0) != source)
      copy = clone(builder, op, op->getResultTypes(), source)->getResult(0);
    return copy;
  }

  /// Biases and the like stay whole, as long as they are few.
  bool keep(DoneOp done) {
    double bytes = scale.getBytes(done.getResults());
    if (bytes <= window / 64 && keptBytes + bytes <= window / 4 &&
        kept.insert(done).second)
      keptBytes += bytes;
    return kept.contains(done);
  }

  Value fetch(DoneOp done) {
    Copy copy = copies.lookup(done.getResult(0));
    if (!copy.tensor || (clock - copy.read > window && !keep(done))) {
      Value input = getFresh(done.getStart()->getOperand(0));
      StartOpInterface start =
          startLike(builder, done.getStart(), input, done.getResultTypes());
      copy.tensor = waitFor(builder, start);
      clock += scale.getBytes(start);
    }
    copies[done.getResult(0)] = {copy.tensor, clock};
    return copy.tensor;
  }

  func::FuncOp function;
  Scale scale;
  /// The clock counts the bytes that have been fetched.
  double window, clock = 0;
  OpBuilder builder;
  DenseMap<Value, Derivation> derived;
  DenseMap<Value, Copy> copies;
  DenseSet<Operation *> kept;
  double keptBytes = 0;
};

struct RepeatGathers : heddle::impl::RepeatGathersPassBase<RepeatGathers> {
  void runOnOperation() override {
    for (func::FuncOp function : findCommunicating(getOperation()))
      Repeater(function).run();
  }
};
} // namespace

} // namespace heddle::coll
