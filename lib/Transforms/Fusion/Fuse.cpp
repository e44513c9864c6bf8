//===- Fuse.cpp - Turn a graph into a plan of few launches ----------------===//

#include "KernelWriter.h"
#include "Lower.h"
#include "Materialize.h"
#include "heddle/Transforms/Graph/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_FUSEPASS
#include "heddle/Transforms/Graph/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;
using graph::getShape;

static Formula getUndefined(Value tensor) {
  return Formula::of(getShape(tensor), {Term::Undefined, getElement(tensor)});
}

namespace {
/// Walks a graph in order, and gives each tensor a formula.
class Fuser {
public:
  Fuser(func::FuncOp function, const Gpu *gpu, bool merges, int64_t chunk)
      : function(function), typical{graph::getTypicalValues(function)},
        schedule(gpu, typical, merges, chunk), tensors(schedule),
        demands(findDemands(function, typical)),
        results(function.getNumResults()) {}

  LogicalResult run() {
    for (BlockArgument argument : function.getArguments())
      arguments.push_back(schedule.addBuffer(
          {graph::getType(argument), getMemory(argument), argument}));
    for (BlockArgument argument : function.getArguments()) {
      Buffer *buffer = findArgument(argument);
      Sizes strides =
          graph::getArgumentStrides(function, argument.getArgNumber());
      for (auto [extent, stride] : llvm::zip(getShape(argument), strides))
        buffer->repeats = buffer->repeats * (stride == 0 ? extent : 1);
      define(
          argument,
          graph::isScalarArgument(argument)
              ? Formula::of(
                    {},
                    {Term::Scalar, getElement(argument), {}, nullptr, buffer})
              : load(buffer, strides));
    }
    for (Operation &op : function.front().without_terminator()) {
      bool givesOne =
          isa<graph::RuleOpInterface, graph::AfterOp, coll::KeepOp>(op);
      if (!givesOne &&
          !isa<graph::CallOp, coll::StartOpInterface, coll::DoneOp>(op))
        return op.emitOpError("must be gone before fusion");
      if (givesOne && isEmpty(op.getResult(0)))
        define(op.getResult(0), getUndefined(op.getResult(0)));
      else
        llvm::TypeSwitch<Operation *>(&op)
            .Case([&](graph::CallOp call) { addCall(call); })
            .Case([&](coll::StartOpInterface start) {
              flights[start] = fusion::lower(tensors, start);
            })
            .Case([&](coll::DoneOp done) {
              define(done.getResults(),
                     fusion::lower(tensors, done, flights[done.getStart()]));
            })
            .Case<graph::EmptyOp, graph::IndexOp, graph::MapOp, graph::ViewOp,
                  graph::ReshapeOp, graph::PadOp, graph::AfterOp>(
                [&](auto each) { define(each, lower(each)); })
            .Case<graph::ReduceOp, graph::ContractOp, graph::GatherOp,
                  graph::ScatterOp, coll::KeepOp>(
                [&](auto each) { define(each, fusion::lower(tensors, each)); });
      for (Value operand : op.getOperands())
        if (--remainingUses[operand] == 0)
          tensors.forget(operand);
    }
    // Only now is it known what reads the arguments' old contents.
    for (auto [tensor, index] : updates) {
      tensors.set(tensor, staged[index]);
      tensors.copy(
          tensor,
          load(results[index], graph::getResultStrides(function, index)),
          "it replaces an argument");
    }
    writePlan(function, schedule, results);
    return success();
  }

private:
  static Formula load(Buffer *buffer, Sizes strides) {
    return Formula::load(
        buffer, buffer->type.getElementType(),
        {0, Sizes(buffer->type.getShape()), std::move(strides)});
  }

  /// Records a tensor's formula, and stores it if it is a result or if that
  /// pays.
  void define(Value tensor, Formula formula) {
    if (isEmpty(tensor))
      formula = getUndefined(tensor);
    std::optional<StringRef> why;
    if (isa_and_present<graph::MapOp, graph::GatherOp>(
            tensor.getDefiningOp()) &&
        !isEmpty(tensor))
      why = schedule.merges || !tensor.getDefiningOp()->getNumOperands()
                ? findReasonToStore(formula, demands.lookup(tensor))
                : "fusion is off";
    tensors.set(tensor, std::move(formula));
    remainingUses[tensor] = tensor.getNumUses();
    for (OpOperand &use : tensor.getUses()) {
      if (!isa<func::ReturnOp>(use.getOwner()))
        continue;
      unsigned index = use.getOperandNumber();
      results[index] = schedule.addBuffer({.type = graph::getType(tensor),
                                           .memory = getMemory(tensor),
                                           .isDelivered = true});
      Formula place;
      if (BlockArgument updated = graph::getUpdated(function, index)) {
        results[index]->argument = updated;
        results[index]->overwrites =
            updated == tensor ? nullptr : findArgument(updated);
        if (updated == tensor || tensors[tensor].is(Term::Undefined))
          continue;
        staged[index] = place = tensors.duplicate(tensor);
        updates.emplace_back(tensor, index);
      } else {
        place = load(results[index], graph::getResultStrides(function, index));
        tensors.copy(tensor, place, Twine());
      }
      // Once it is in memory, reading it is no dearer than computing it again.
      if (std::exchange(why, std::nullopt) ||
          (tensors[tensor].has(Term::Load) && tensors[tensor].has(Term::Map)))
        tensors.set(tensor, place);
    }
    if (why)
      tensors.store(tensor, *why);
  }

  void define(ValueRange outputs, ArrayRef<Formula> formulas) {
    for (auto [tensor, formula] : llvm::zip(outputs, formulas))
      define(tensor, formula);
  }

  Formula lower(graph::EmptyOp op) { return getUndefined(op); }

  Formula lower(graph::IndexOp op) {
    const Size &value = op.getValue()[0];
    Access access{value.getIntercept(), {}};
    for (unsigned dim : llvm::seq(op.getType().getRank()))
      access.steps.push_back({value.getSlope(dim)});
    return Formula::of(
        getShape(op),
        {.kind = Term::Index, .element = getElement(op), .access = access});
  }

  Formula lower(graph::MapOp op) {
    if (isDirectory(getMemory(op)))
      for (Value input : op.getInputs())
        prepareChunks(tensors, input);
    Term map{Term::Map, getElement(op), {}, op};
    Formula formula = tensors.combine(
        op, llvm::to_vector(llvm::seq(op->getNumOperands())), map.operands);
    formula.add(map);
    return formula;
  }

  Formula lower(graph::ViewOp op) {
    return tensors.rearrange(op.getSource(), [&](Formula &formula) {
      return formula.view(getShape(op.getSource()), op.getIndices(),
                          getShape(op));
    });
  }

  Formula lower(graph::ReshapeOp op) {
    return tensors.rearrange(op.getSource(), [&](Formula &formula) {
      return formula.reshape(getShape(op));
    });
  }

  Formula lower(graph::PadOp op) {
    return tensors.rearrange(op.getSource(), [&](Formula &formula) {
      return formula.pad(getShape(op.getSource()), op.getLow(), getShape(op));
    });
  }

  Formula lower(graph::AfterOp op) {
    if (!tensors[op.getSource()].is(Term::Load) &&
        Weight(tensors[op.getSource()]).bytes)
      tensors.store(op.getSource(), "a recomputed region starts from it");
    Formula formula = tensors[op.getSource()];
    for (Term &term : formula.terms)
      term.isLate = term.reads();
    return formula;
  }

  void addCall(graph::CallOp op) {
    auto module =
        symbols.lookupNearestSymbolFrom<ModuleOp>(op, op.getKernelAttr());
    define(op.getResults(),
           fusion::lower(tensors, op, graph::getFunction(module)));
  }

  Buffer *findArgument(BlockArgument argument) {
    return arguments[argument.getArgNumber()];
  }

  func::FuncOp function;
  Typical typical;
  Schedule schedule;
  Tensors tensors;
  SymbolTableCollection symbols;
  DenseMap<Value, Demand> demands;
  DenseMap<Value, unsigned> remainingUses;
  DenseMap<Operation *, Group *> flights;
  SmallVector<Buffer *> arguments, results;
  /// The results that update arguments, and where their values wait until then.
  SmallVector<std::pair<Value, unsigned>> updates;
  DenseMap<unsigned, Formula> staged;
};

struct Fuse : heddle::impl::FusePassBase<Fuse> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = graph::getFunction(getOperation());
    const Gpu *gpu = Gpu::find(target);
    if (!function || (!gpu && !target.empty())) {
      getOperation().emitError(
          "fusion needs a graph, and a GPU's name or none");
      return signalPassFailure();
    }
    if (failed(Fuser(function, gpu, merges, std::max<int64_t>(chunk, 1)).run()))
      signalPassFailure();
  }
};
} // namespace
