//===- PlaceMemories.cpp - Bring each tensor to where it is read ----------===//

#include "HostSteps.h"
#include "Starts.h"
#include "Traffic.h"

#include "heddle/Analysis/Memories.h"
#include "heddle/Transforms/Coll/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace heddle {
#define GEN_PASS_DEF_PLACEMEMORIESPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

/// The device's copy of a kept tensor outlasts this many products and calls
/// that do not read it.
constexpr unsigned kMaxIdle = 2;
/// So many views and maps of one are made again of a new copy.
constexpr unsigned kMaxLinks = 16;

/// Whether a tensor in a directory is one that the host computes in chunks, and
/// so need not lie there at all.
static bool isStreamed(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return op && isDirectory(getMemory(tensor)) &&
         (isa<graph::MapOp>(op) ||
          (takesRun(op) && isStreamed(op->getOperand(0))));
}

static std::string describe(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(skipLinks(tensor));
  if (!argument)
    return "a tensor";
  StringAttr name = plan::getStated(argument, graph::kNameAttr);
  return name ? name.str()
              : "argument " + std::to_string(argument.getArgNumber());
}

namespace {
class Placer {
public:
  explicit Placer(func::FuncOp function)
      : function(function), builder(function.getLoc(), function.getContext()),
        host(builder.getStringAttr(plan::kHost)),
        repeatable(markHostSteps(function)) {}

  void run() {
    for (Operation &op : llvm::make_early_inc_range(function.front())) {
      builder.setInsertionPoint(&op);
      builder.setLoc(op.getLoc());
      for (OpOperand &operand : op.getOpOperands())
        if (Value kept = keptAs.lookup(operand.get());
            kept && !isa<func::ReturnOp>(op))
          operand.set(kept);
      visit(&op);
      clock += isa<graph::ContractOp, graph::CallOp>(op);
    }
    eraseUnused(function);
    joinDownloads(function);
  }

private:
  struct Copy {
    Value tensor;
    /// The clock when it was last read.
    unsigned read = 0;
  };

  void visit(Operation *op) {
    if (auto keep = dyn_cast<KeepOp>(op))
      return replace(keep);
    if (isa<DoneOp>(op) || postpone(op))
      return;
    auto memory = op->getAttrOfType<StringAttr>(kMemoryAttr);
    for (OpOperand &operand : op->getOpOperands()) {
      Value tensor = operand.get();
      unsigned index = operand.getOperandNumber();
      if (isa<func::ReturnOp>(op))
        operand.set(deliver(tensor, index));
      else if (auto transfer = dyn_cast<TransferOp>(op))
        operand.set(bring(tensor, unlessDevice(transfer.getFromAttr()),
                          "a transfer starts from there"));
      else if (memory)
        operand.set(bringToStep(tensor, memory));
      else if (!isa<graph::AfterOp>(op) || index == 0 || links.lookup(tensor))
        operand.set(fetch(tensor));
    }
  }

  /// From here on, its source too is read from where it is kept.
  void replace(KeepOp keep) {
    Value source = keep.getSource();
    StringAttr memory = getMemory(keep);
    bool leaves = memory && !getMemory(source);
    Value onDevice = leaves ? fetch(source) : Value();
    Value kept = bring(source, memory, describe(source) + " is kept there");
    if (leaves) {
      copies[{kept, {}}] = {onDevice, clock};
      links.try_emplace(kept, 0);
      if (isa<OpResult>(source))
        keptAs[source] = kept;
    }
    keep.replaceAllUsesWith(kept);
  }

  /// A link of a kept tensor is made where it is read, of that reader's copy.
  bool postpone(Operation *op) {
    auto source = links.find(isLink(op) ? op->getOperand(0) : Value());
    if (source == links.end() || source->second == kMaxLinks || runsOnHost(op))
      return false;
    links.try_emplace(op->getResult(0), source->second + 1);
    return true;
  }

  Value deliver(Value tensor, unsigned index) {
    if (Operation *op = tensor.getDefiningOp())
      builder.setLoc(op->getLoc());
    BlockArgument updated = graph::getUpdated(function, index);
    return bring(tensor, getResultMemory(function, index),
                 updated ? describe(updated) + " is updated"
                         : "it is a result");
  }

  Value fetch(Value tensor) {
    return bring(tensor, {}, "the device reads " + describe(tensor));
  }

  /// A tensor's elements in `memory`. Distant readers of an argument get a copy
  /// of their own later, from `repeat-gathers`.
  Value bring(Value tensor, StringAttr memory, const Twine &cause) {
    if (links.lookup(tensor))
      tensor = relink(tensor.getDefiningOp());
    if (getMemory(tensor) == memory)
      return tensor;
    Copy &copy = copies[{tensor, memory}];
    if (!copy.tensor ||
        (!memory && links.contains(tensor) && clock - copy.read > kMaxIdle))
      copy.tensor = move(tensor, memory, cause);
    copy.read = clock;
    if (!memory)
      fetchedFrom[copy.tensor] = tensor;
    return copy.tensor;
  }

  Value relink(Operation *link) {
    Value source = fetch(link->getOperand(0));
    Value &made = relinked[{link, source}];
    if (!made) {
      made = clone(builder, link, link->getResultTypes(), source)->getResult(0);
      fetchedFrom[made] = link->getResult(0);
    }
    return made;
  }

  Value move(Value tensor, StringAttr memory, const Twine &cause) {
    auto name = [](StringAttr each) -> StringRef {
      return each ? each.strref() : StringRef(plan::kDevice);
    };
    Type type = tensor.getType();
    if (graph::getType(tensor).getNumElements() == 0)
      return tag(graph::EmptyOp::create(builder, type), memory);
    if (isStreamed(tensor))
      return tag(KeepOp::create(builder, type, tensor, name(memory)),
                 getMemory(tensor));
    auto start = TransferOp::create(
        builder, PendingType::get(builder.getContext(), type), tensor,
        builder.getArrayAttr({}), name(getMemory(tensor)), name(memory),
        cause.str());
    return waitFor(builder, start);
  }

  static Value tag(Operation *op, StringAttr memory) {
    if (memory)
      op->setDiscardableAttr(kMemoryAttr, memory);
    return op->getResult(0);
  }

  /// An operand for an op with the `coll.memory` `site`. If that is a
  /// directory, the op runs in chunks and reads any memory.
  Value bringToStep(Value tensor, StringAttr site) {
    if (graph::isScalarArgument(tensor))
      return tensor;
    tensor = fetchedFrom.lookup_or(tensor, tensor);
    Operation *op = tensor.getDefiningOp();
    if (repeatable.contains(op)) {
      // Only a map has operands of its own size.
      site = isa<graph::MapOp>(op) ? site : host;
      if (Value known = repeated.lookup({op, site}))
        return known;
      auto operands =
          llvm::map_to_vector(op->getOperands(), [&](Value operand) {
            return bringToStep(operand, site);
          });
      Operation *again = clone(builder, op, op->getResultTypes(), operands);
      return repeated[{op, site}] = tag(again, site);
    }
    if (isDirectory(site))
      return links.lookup(tensor) ? fetch(tensor) : tensor;
    return bring(tensor, host, "a step on the host reads " + describe(tensor));
  }

  func::FuncOp function;
  ImplicitLocOpBuilder builder;
  StringAttr host;
  DenseSet<Operation *> repeatable;
  /// Counts the products and calls so far.
  unsigned clock = 0;
  DenseMap<std::pair<Value, StringAttr>, Copy> copies;
  DenseMap<Value, Value> keptAs, fetchedFrom;
  /// How many links lead to a tensor from one that is kept; 0 for that itself.
  DenseMap<Value, unsigned> links;
  DenseMap<std::pair<Operation *, Value>, Value> relinked;
  DenseMap<std::pair<Operation *, StringAttr>, Value> repeated;
};
} // namespace

/// Whether anything is off the device. It fails for a file with strides.
static FailureOr<bool> usesMemories(func::FuncOp function) {
  bool isUsed = !function.getOps<KeepOp>().empty() ||
                !function.getOps<TransferOp>().empty();
  auto check = [&](Value port, StringAttr memory, const Sizes &strides) {
    isUsed |= memory != nullptr;
    if (!isDirectory(memory))
      return true;
    ArrayRef<Size> shape = graph::getShape(port);
    for (auto [extent, stride, usual] :
         llvm::zip(shape, strides, graph::getRowMajorStrides(shape)))
      if (extent != 1 && stride != usual && !llvm::is_contained(shape, 0)) {
        emitError(function.getLoc())
            << "a tensor in the directory " << memory << " must be row-major";
        return false;
      }
    return true;
  };
  for (auto [index, argument] : llvm::enumerate(function.getArguments()))
    if (!check(argument, getMemory(argument),
               graph::getArgumentStrides(function, index)))
      return failure();
  for (auto [index, result] :
       llvm::enumerate(function.front().getTerminator()->getOperands()))
    if (!check(result, getResultMemory(function, index),
               graph::getResultStrides(function, index)))
      return failure();
  return isUsed;
}

namespace {
struct PlaceMemories : heddle::impl::PlaceMemoriesPassBase<PlaceMemories> {
  void runOnOperation() override {
    func::FuncOp function = graph::getFunction(getOperation());
    if (!function || function.isExternal())
      return;
    FailureOr<bool> isNeeded = usesMemories(function);
    if (failed(isNeeded))
      return signalPassFailure();
    if (*isNeeded)
      Placer(function).run();
  }
};
} // namespace

} // namespace heddle::coll
