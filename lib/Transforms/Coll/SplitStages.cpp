//===- SplitStages.cpp - Give each stage a function of its own ------------===//

#include "Stages.h"

#include "heddle/Transforms/Coll/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/IRMapping.h"

#include <deque>

namespace heddle {
#define GEN_PASS_DEF_SPLITSTAGESPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

/// A send keeps its tensor alive, so only this many to one stage are under way.
constexpr size_t kMaxOpenSends = 2;

using StageSet = llvm::SmallSetVector<unsigned, 2>;

/// The stages that need each op.
static FailureOr<DenseMap<Operation *, StageSet>>
findDemands(func::FuncOp function, unsigned count) {
  DenseMap<Operation *, StageSet> demands;
  DenseMap<Value, StageAttr> homes = findHomes(function);
  LogicalResult outcome = success();
  auto need = [&](Value value, unsigned stage, Operation *user) {
    if (Operation *op = value.getDefiningOp())
      demands[op].insert(stage);
    else if (StageAttr home = homes.lookup(value);
             home && home.getIndex() != stage && succeeded(outcome))
      outcome = emitError(user->getLoc())
                << "this needs an argument of stage " << home.getIndex()
                << " on stage " << stage;
  };
  auto allOr = [&](StageAttr stage) {
    return stage ? llvm::seq(stage.getIndex(), stage.getIndex() + 1)
                 : llvm::seq(count);
  };

  Operation *terminator = function.front().getTerminator();
  for (auto [index, result] : llvm::enumerate(terminator->getOperands()))
    for (unsigned stage : allOr(getStatedStage(function, index)))
      need(result, stage, terminator);
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    if (!isa<graph::AfterOp>(op) && !isMemoryEffectFree(&op)) {
      StageAttr home;
      for (Value operand : op.getOperands())
        home = home ? home : homes.lookup(operand);
      demands[&op].insert_range(allOr(home));
    }
    auto move = dyn_cast<MoveOp>(op);
    for (unsigned stage : demands.lookup(&op)) {
      if (move && stage == move.getTo().getIndex())
        stage = move.getFrom().getIndex();
      for (Value operand : op.getOperands())
        need(operand, stage, &op);
    }
  }
  if (failed(outcome))
    return failure();
  return demands;
}

/// The type of an argument or a result on the stages that lack it.
static Type getAbsent(Type type) {
  return graph::TensorType::get(Size(0),
                                cast<graph::TensorType>(type).getElementType());
}

/// Every stage says what a staged port is, though only one has it.
static void describePorts(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  auto describe = [&](ArrayAttr ports, TypeRange types) {
    SmallVector<Attribute> described;
    for (auto [port, type] : llvm::zip(ports, types)) {
      NamedAttrList attrs(cast<DictionaryAttr>(port));
      ArrayRef<Size> shape = cast<graph::TensorType>(type).getShape();
      if (attrs.get(kStageAttr) && !attrs.get(kWholeAttr))
        attrs.set(kWholeAttr, graph::SizesAttr::get(context, Sizes(shape)));
      if (attrs.get(kStageAttr) && !attrs.get(kPlacementAttr))
        attrs.set(kPlacementAttr, PlacementAttr::get(context, getWhole(shape)));
      described.push_back(attrs.getDictionary(context));
    }
    return ArrayAttr::get(context, described);
  };
  if (ArrayAttr ports = function.getAllArgAttrs())
    function.setAllArgAttrs(describe(ports, function.getArgumentTypes()));
  if (ArrayAttr ports = function.getAllResultAttrs())
    function.setAllResultAttrs(describe(ports, function.getResultTypes()));
}

/// A stage that lacks an argument cannot learn a symbol from it.
static LogicalResult checkSymbols(func::FuncOp function) {
  DenseSet<unsigned> known;
  for (BlockArgument argument : function.getArguments())
    if (!getStatedStage(argument))
      known.insert_range(graph::getBoundSymbols(argument));
  for (BlockArgument argument : function.getArguments())
    for (unsigned symbol : graph::getBoundSymbols(argument))
      if (!known.contains(symbol))
        return emitError(argument.getLoc())
               << "only arguments on a stage give s" << symbol
               << " its value, but all stages need it";
  return success();
}

namespace {
/// Builds the graph of one stage, from the ops that it needs in their order.
class StageWriter {
public:
  StageWriter(func::FuncOp whole, StageAttr stage, ModuleOp parent);

  void add(Operation *op, SymbolTable &kernels);
  void send(MoveOp move);
  void receive(MoveOp move);
  void finish();

private:
  bool lacks(StageAttr stated) const { return stated && stated != stage; }
  /// This stage's value for one of the whole function. It waits for a receive.
  Value get(Value value);
  void wait(Value pending) {
    DoneOp::create(builder, pending.getLoc(), pending);
  }

  func::FuncOp whole, function;
  StageAttr stage;
  OpBuilder builder;
  IRMapping values;
  DenseSet<Attribute> called;
  llvm::MapVector<StageAttr, std::deque<Value>> openSends;
};
} // namespace

StageWriter::StageWriter(func::FuncOp whole, StageAttr stage, ModuleOp parent)
    : whole(whole), stage(stage),
      builder(OpBuilder::atBlockEnd(parent.getBody())) {
  auto module = ModuleOp::create(builder, parent.getLoc());
  module->setDiscardableAttrs(parent->getDiscardableAttrDictionary());
  builder.setInsertionPointToStart(module.getBody());
  function = builder.cloneWithoutRegions(whole);
  function->setAttr(kStageAttr, stage);

  auto adapt = [&](ArrayAttr ports, TypeRange wholeTypes) {
    SmallVector<Type> types(wholeTypes);
    SmallVector<DictionaryAttr> attrs(types.size());
    for (size_t index : llvm::seq(ports ? ports.size() : 0)) {
      attrs[index] = cast<DictionaryAttr>(ports[index]);
      if (!lacks(attrs[index].getAs<StageAttr>(kStageAttr)))
        continue;
      types[index] = getAbsent(types[index]);
      NamedAttrList kept(attrs[index]);
      if (kept.erase(graph::kStridesAttr))
        attrs[index] = kept.getDictionary(builder.getContext());
    }
    return std::pair(types, attrs);
  };
  auto [inputs, argumentAttrs] =
      adapt(whole.getAllArgAttrs(), whole.getArgumentTypes());
  auto [outputs, resultAttrs] =
      adapt(whole.getAllResultAttrs(), whole.getResultTypes());
  function.setType(builder.getFunctionType(inputs, outputs));
  function.setAllArgAttrs(argumentAttrs);
  function.setAllResultAttrs(resultAttrs);

  Block *body = builder.createBlock(&function.getBody());
  for (auto [argument, type] : llvm::zip(whole.getArguments(), inputs))
    values.map(argument, body->addArgument(type, argument.getLoc()));
}

Value StageWriter::get(Value value) {
  // These are their source, but for a move on the stage that it goes to.
  while (!values.contains(value) && isa<MoveOp, StageOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  Value own = values.lookup(value);
  if (own.getType() != value.getType() && value.getDefiningOp<MoveOp>()) {
    own = DoneOp::create(builder, own.getLoc(), own).getResult(0);
    values.map(value, own);
  }
  return own;
}

void StageWriter::add(Operation *op, SymbolTable &kernels) {
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value value) { return get(value); });
  Operation *copy = clone(builder, op, op->getResultTypes(), operands);
  values.map(op->getResults(), copy->getResults());
  if (auto call = dyn_cast<graph::CallOp>(op);
      call && called.insert(call.getKernelAttr()).second)
    function->getBlock()->push_back(kernels.lookup(call.getKernel())->clone());
}

void StageWriter::send(MoveOp move) {
  std::deque<Value> &open = openSends[move.getTo()];
  if (open.size() == kMaxOpenSends) {
    wait(open.front());
    open.pop_front();
  }
  Value tensor = get(move.getSource());
  open.push_back(SendOp::create(
      builder, move.getLoc(), PendingType::get(builder.getContext(), {}),
      tensor, builder.getArrayAttr(stage.getAxis()), move.getTo().getIndex(),
      "stage " + std::to_string(move.getTo().getIndex()) + " needs it"));
}

void StageWriter::receive(MoveOp move) {
  unsigned from = move.getFrom().getIndex();
  Type type = move.getType();
  values.map(move.getResult(),
             ReceiveOp::create(builder, move.getLoc(),
                               PendingType::get(builder.getContext(), type),
                               ValueRange(),
                               builder.getArrayAttr(stage.getAxis()), from,
                               "it is on stage " + std::to_string(from))
                 .getResult());
}

void StageWriter::finish() {
  Operation *terminator = whole.front().getTerminator();
  SmallVector<Value> results;
  for (auto [index, value] : llvm::enumerate(terminator->getOperands())) {
    if (!lacks(getStatedStage(whole, index)))
      results.push_back(get(value));
    else if (BlockArgument updated = graph::getUpdated(function, index))
      results.push_back(updated);
    else
      results.push_back(graph::EmptyOp::create(builder, terminator->getLoc(),
                                               getAbsent(value.getType())));
  }
  for (auto &[peer, open] : openSends)
    for (Value pending : open)
      wait(pending);
  func::ReturnOp::create(builder, terminator->getLoc(), results);
}

static LogicalResult splitStages(ModuleOp module, func::FuncOp function,
                                 StringAttr axis) {
  unsigned count = getMesh(function).count(axis);
  auto demands = findDemands(function, count);
  if (failed(demands) || failed(checkSymbols(function)))
    return failure();
  describePorts(function);
  SymbolTable kernels(module);
  auto old = llvm::to_vector(llvm::make_pointer_range(module.getOps()));
  std::deque<StageWriter> writers;
  for (unsigned index : llvm::seq(count))
    writers.emplace_back(
        function, StageAttr::get(axis.getContext(), axis, index), module);

  // Both ends of a move start at one point of one order. So the earliest that
  // is unfinished can always finish, even on a transport that blocks.
  for (Operation &op : function.front().without_terminator()) {
    StageSet stages = demands->lookup(&op);
    if (auto move = dyn_cast<MoveOp>(op)) {
      if (!stages.contains(move.getTo().getIndex()))
        continue;
      writers[move.getFrom().getIndex()].send(move);
      writers[move.getTo().getIndex()].receive(move);
    } else if (!isa<StageOp>(op)) {
      for (unsigned stage : stages)
        writers[stage].add(&op, kernels);
    }
  }
  for (StageWriter &writer : writers)
    writer.finish();
  for (Operation *op : old)
    op->erase();
  return success();
}

namespace {
struct SplitStages : heddle::impl::SplitStagesPassBase<SplitStages> {
  void runOnOperation() override {
    func::FuncOp function = graph::getFunction(getOperation());
    if (!function || function.isExternal())
      return;
    FailureOr<StringAttr> axis = findStageAxis(function);
    if (failed(axis) ||
        (*axis && failed(splitStages(getOperation(), function, *axis))))
      signalPassFailure();
  }
};
} // namespace

} // namespace heddle::coll
