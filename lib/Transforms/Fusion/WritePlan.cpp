//===- WritePlan.cpp - From groups to steps -------------------------------===//

#include "KernelWriter.h"
#include "Plan/Plan.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

/// The graph's ops that a group computes, in their order.
static SmallVector<std::string> listFused(Group &group) {
  SetVector<Operation *> ops;
  if (group.kind == Group::Call)
    ops.insert(group.op);
  group.forEachTerm([&](Term &term) {
    if (term.op)
      ops.insert(term.op);
  });
  SmallVector<Operation *> sorted = ops.takeVector();
  llvm::sort(sorted, std::mem_fn(&Operation::isBeforeInBlock));
  auto names = llvm::map_to_vector(sorted, getName);
  if (names.empty())
    names.push_back("copy");
  return SmallVector<std::string>(ArrayRef(names));
}

static ModuleOp makeKernel(OpBuilder &builder, Group &group, StringRef symbol,
                           SymbolTableCollection &symbols) {
  if (auto call = dyn_cast<graph::CallOp>(group.op);
      call && group.kind == Group::Call) {
    auto module = cast<ModuleOp>(builder.clone(
        *symbols.lookupNearestSymbolFrom(call, call.getKernelAttr())));
    module.setName(symbol);
    return module;
  }
  constexpr StringLiteral kNames[] = {"maps", "reduction", "contraction",
                                      "scatter"};
  auto module = ModuleOp::create(builder, group.op->getLoc(), symbol);
  module->setAttr(tile::kVersionAttr,
                  builder.getI32IntegerAttr(tile::kFormatVersion));
  ImplicitLocOpBuilder inside =
      ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), module.getBody());
  auto kernel = func::FuncOp::create(inside, kNames[group.kind],
                                     builder.getFunctionType({}, {}));
  inside.setInsertionPointToStart(kernel.addEntryBlock());
  func::ReturnOp::create(inside);
  return module;
}

static SmallVector<int32_t> getPeers(Operation *start) {
  using Peers = SmallVector<int32_t>;
  return TypeSwitch<Operation *, Peers>(start)
      .Case([](coll::PermuteOp op) { return Peers(op.getTargets()); })
      .Case<coll::SendOp, coll::ReceiveOp>(
          [](auto op) { return Peers{static_cast<int32_t>(op.getPeer())}; })
      .Default(Peers());
}

namespace {
class StepWriter {
public:
  StepWriter(func::FuncOp function, Schedule &schedule, Block &steps)
      : function(function), schedule(schedule),
        builder(function.getLoc(), function.getContext()),
        outside(OpBuilder::atBlockEnd(function->getBlock())) {
    builder.setInsertionPointToEnd(&steps);
    symbols.getSymbolTable(function->getParentOp());
  }

  void write(Group &group) {
    builder.setLoc(group.op->getLoc());
    if (group.kind == Group::Start)
      writeStart(group);
    else if (group.kind == Group::Done)
      plan::FinishOp::create(builder, flights.lookup(group.start));
    else
      writeLaunch(group);
  }

  void writeReturn(ArrayRef<Buffer *> results) {
    builder.setLoc(function.front().back().getLoc());
    func::ReturnOp::create(builder,
                           llvm::map_to_vector(results, [&](Buffer *buffer) {
                             return getStorage(buffer);
                           }));
  }

private:
  Value getStorage(Buffer *buffer) {
    buffer = buffer->getHost();
    Value &storage = allocations[buffer];
    if (!storage)
      storage = buffer->argument ? buffer->argument
                                 : plan::AllocOp::create(builder, buffer->type,
                                                         buffer->memory);
    return storage;
  }

  Value getWindow(Type type, Buffer *buffer, const Window &window) {
    return plan::WindowOp::create(builder, type, getStorage(buffer),
                                  ArrayRef(window.offset), window.shape,
                                  window.strides);
  }

  ArrayAttr getStrings(ArrayRef<std::string> texts) {
    return builder.getStrArrayAttr(SmallVector<StringRef>(texts));
  }

  void writeStart(Group &group) {
    SmallVector<Value> sources, targets;
    for (const Formula &span : group.nests) {
      const Term &term = span.terms[0];
      auto type = tile::ViewType::get(builder.getContext(), 1,
                                      tile::getStoredType(term.element));
      (term.reads() ? sources : targets)
          .push_back(getWindow(type, term.buffer, span.getWindow(term)));
    }
    // Without an op of its own, it moves a chunk for the host's launch.
    auto op = dyn_cast<coll::StartOpInterface>(group.op);
    auto start = plan::StartOp::create(
        builder, plan::FlightType::get(builder.getContext()),
        op ? *plan::symbolizeMovement(op->getName().stripDialect())
           : plan::Movement::Transfer,
        op ? op.getOver() : builder.getArrayAttr({}), sources, targets,
        getPeers(group.op),
        op ? op.getCause() : "the host updates it in chunks");
    if (Attribute chunk = group.op->getDiscardableAttr(coll::kChunkAttr))
      start->setDiscardableAttr(coll::kChunkAttr, chunk);
    flights[&group] = start;
  }

  void writeLaunch(Group &group) {
    std::string symbol = "launch" + std::to_string(launches++);
    while (symbol == function.getName())
      symbol += "_";
    func::FuncOp kernel =
        graph::getFunction(makeKernel(outside, group, symbol, symbols));
    // A product and a sum of two ops are rounded apart, as without fusion.
    kernel->setAttr(tile::kExactAttr, builder.getUnitAttr());
    KernelWriter writer(kernel);
    if (group.kind == Group::Call)
      writeCall(writer, group, kernel);
    else
      writeLoops(writer, group, group.isOnHost ? nullptr : schedule.gpu,
                 schedule.typical);

    SmallVector<Value> inputs;
    for (auto [parameter, type] :
         llvm::zip(writer.parameters, kernel.getArgumentTypes())) {
      if (parameter.window)
        inputs.push_back(getWindow(type, parameter.buffer, *parameter.window));
      else if (parameter.buffer)
        inputs.push_back(parameter.buffer->argument);
      else
        inputs.push_back(
            plan::SizeOp::create(builder, type, ArrayRef(parameter.size)));
    }
    llvm::sort(writer.writes);
    plan::LaunchOp::create(builder, symbol, writer.grid, inputs, writer.writes,
                           getStrings(listFused(group)),
                           getStrings(group.reasons), /*stream=*/0,
                           group.isOnHost);
  }

  func::FuncOp function;
  Schedule &schedule;
  ImplicitLocOpBuilder builder;
  OpBuilder outside;
  SymbolTableCollection symbols;
  DenseMap<Buffer *, Value> allocations;
  DenseMap<Group *, Value> flights;
  unsigned launches = 0;
};
} // namespace

void fusion::writePlan(func::FuncOp function, Schedule &schedule,
                       ArrayRef<Buffer *> results) {
  auto called = llvm::to_vector(function->getBlock()->getOps<ModuleOp>());
  Block &body = function.front();
  auto graph = llvm::to_vector(llvm::make_pointer_range(body));
  // The plan is kept apart until the graph goes, so that its ops keep their
  // order.
  Block steps;
  StepWriter writer(function, schedule, steps);
  for (Group *group : schedule.finish())
    writer.write(*group);
  writer.writeReturn(results);

  for (Operation *op : llvm::reverse(graph))
    op->erase();
  for (ModuleOp module : called)
    module.erase();
  body.getOperations().splice(body.end(), steps.getOperations());
}
