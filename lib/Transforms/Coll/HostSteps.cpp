//===- HostSteps.cpp - Which ops the host computes ------------------------===//
//
// State is an argument off the device. A *step* is a map on a way from state to
// a result off the device that has only maps on it. What follows a step is one
// too if it updates an argument, or leaves no more to transfer. So in
//
//   m = 0.9 * m + 0.1 * float32(g);  master -= rate * m;  w = bfloat16(master)
//
// only `g` and `w` cross, both in 16 bits.
//
//===----------------------------------------------------------------------===//

#include "HostSteps.h"
#include "Sequence.h"
#include "Starts.h"
#include "Traffic.h"

#include "heddle/Analysis/Memories.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace heddle::coll {

bool takesRun(Operation *op) {
  auto view = dyn_cast<graph::ViewOp>(op);
  if (!view)
    return isa<graph::ReshapeOp>(op);
  Size address;
  for (auto [index, stride] :
       llvm::zip(view.getIndices(),
                 graph::getRowMajorStrides(graph::getShape(view.getSource()))))
    address = address + index * stride;
  ArrayRef<Size> shape = graph::getShape(view);
  for (auto [dim, stride] : llvm::enumerate(graph::getRowMajorStrides(shape)))
    if (shape[dim] != 1 && address.getSlope(dim) != stride)
      return false;
  return true;
}

/// Whether a way of maps goes on through `op`.
static bool continuesWay(Operation *op) {
  return isa<graph::MapOp>(op) || takesRun(op) ||
         (isa<KeepOp>(op) && getMemory(op->getResult(0)));
}

static int64_t getWidth(Value tensor) {
  return tile::getElementBytes(graph::getElement(tensor));
}

namespace {
/// Where ways of maps lead from a tensor.
struct Fate {
  /// The farthest memory of a result.
  StringAttr memory;
  bool updates = false;

  void add(const Fate &other) {
    if (!memory || isDirectory(other.memory))
      memory = other.memory;
    updates |= other.updates;
  }
};

/// What comes to a tensor by such ways.
struct Origin {
  bool hasState = false, isStep = false;
  /// The device's tensors that the host needs for it. Scalars do not count.
  llvm::SmallSetVector<Value, 2> needs;

  int64_t getWidthOfNeeds() const {
    return llvm::sum_of(llvm::map_range(needs, getWidth));
  }
};

class Marker {
public:
  explicit Marker(func::FuncOp function) : function(function) {}

  DenseSet<Operation *> run() {
    findFates();
    for (BlockArgument argument : function.getArguments()) {
      Origin &origin = origins[argument];
      origin.hasState = getMemory(argument) != nullptr;
      if (!origin.hasState && !graph::isScalarArgument(argument))
        origin.needs.insert(argument);
    }
    for (Operation &op : function.front()) {
      op.removeDiscardableAttr(kMemoryAttr);
      for (Value result : op.getResults()) {
        Origin origin = visit(&op, result);
        origins[result] = std::move(origin);
      }
    }
    return std::move(repeatable);
  }

private:
  void findFates() {
    for (auto [index, result] :
         llvm::enumerate(function.front().getTerminator()->getOperands()))
      fates[result].add({getResultMemory(function, index),
                         graph::getUpdated(function, index) != nullptr});
    for (Operation &op : llvm::reverse(function.front())) {
      if (!continuesWay(&op))
        continue;
      Fate fate = fates.lookup(op.getResult(0));
      for (Value operand : op.getOperands())
        fates[operand].add(fate);
    }
  }

  Origin visit(Operation *op, Value result) {
    Origin origin;
    if (continuesWay(op))
      for (Value operand : op->getOperands()) {
        const Origin &earlier = origins.at(operand);
        origin.hasState |= earlier.hasState;
        origin.isStep |= earlier.isStep;
        origin.needs.insert_range(earlier.needs);
      }
    if (StringAttr memory = chooseMemory(op, origin))
      op->setDiscardableAttr(kMemoryAttr, memory);
    if (getMemory(result))
      return {origin.hasState, origin.isStep || isa<graph::MapOp>(op), {}};

    origin.isStep = false;
    auto view = dyn_cast<graph::ViewOp>(op);
    if (view && graph::getType(view.getSource()).getNumElements() == 1)
      origin.needs.clear();
    else if (!isa<graph::MapOp, graph::IndexOp, graph::EmptyOp>(op) ||
             origin.getWidthOfNeeds() > getWidth(result))
      return {origin.hasState, false, {llvm::from_range, ArrayRef(result)}};
    repeatable.insert(op);
    return origin;
  }

  /// Null if the device computes `op`.
  StringAttr chooseMemory(Operation *op, const Origin &origin) const {
    if (!origin.hasState || isa<KeepOp>(op))
      return {};
    if (!isa<graph::MapOp>(op))
      return getMemory(op->getOperand(0));
    Value result = op->getResult(0);
    Fate fate = fates.lookup(result);
    bool narrows = origin.needs.empty() &&
                   llvm::any_of(op->getOperands(), [&](Value operand) {
                     return origins.at(operand).isStep &&
                            getWidth(operand) >= getWidth(result);
                   });
    if (!fate.memory && !narrows && !(origin.isStep && fate.updates))
      return {};
    for (Value operand : op->getOperands())
      fate.add({getMemory(operand)});
    return isDirectory(fate.memory)
               ? fate.memory
               : StringAttr::get(op->getContext(), plan::kHost);
  }

  func::FuncOp function;
  DenseMap<Value, Fate> fates;
  DenseMap<Value, Origin> origins;
  DenseSet<Operation *> repeatable;
};
} // namespace

DenseSet<Operation *> markHostSteps(func::FuncOp function) {
  return Marker(function).run();
}

void joinDownloads(func::FuncOp function) {
  /// A download of each kind that a tensor on the host is made of.
  struct Sources {
    TransferOp computed, argument;
  };
  DenseMap<Value, Sources> sources;
  DenseSet<Operation *> taken;
  llvm::MapVector<TransferOp, SmallVector<StartOpInterface>> companions;
  for (Operation &op : function.front()) {
    Sources own;
    if (auto done = dyn_cast<DoneOp>(op)) {
      auto transfer = done.getPending().getDefiningOp<TransferOp>();
      if (!transfer || transfer.getFrom() != plan::kDevice ||
          transfer.getTo() != plan::kHost || done.getNumResults() != 1)
        continue;
      bool isArgument = isa<BlockArgument>(skipLinks(transfer.getInputs()[0]));
      (isArgument ? own.argument : own.computed) = transfer;
    } else if (!isa<graph::MapOp>(op) || !runsOnHost(&op)) {
      continue;
    }
    for (Value operand : op.getOperands()) {
      Sources other = sources.lookup(operand);
      own = {own.computed ? own.computed : other.computed,
             own.argument ? own.argument : other.argument};
    }
    if (own.computed && own.argument) {
      Operation *producer = own.computed.getInputs()[0].getDefiningOp();
      if (producer->isBeforeInBlock(own.argument) &&
          taken.insert(own.argument).second)
        companions[own.computed].push_back(own.argument);
      own.argument = {};
    }
    sources[op.getResult(0)] = own;
  }
  // Asking for the order of ops is quick only while it does not change.
  SmallVector<Operation *> firsts;
  for (auto &[computed, transfers] : companions) {
    transfers.insert(transfers.begin(), computed);
    firsts.push_back(
        *llvm::min_element(transfers, [](Operation *lhs, Operation *rhs) {
          return lhs->isBeforeInBlock(rhs);
        }));
  }
  for (auto [transfers, first] :
       llvm::zip(llvm::make_second_range(companions), firsts))
    mergeStarts(transfers, first, first);
  // This brings the views of a parameter up to its new transfer.
  hoistOperands(function.front());
}

} // namespace heddle::coll
