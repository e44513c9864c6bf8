//===- PlanTable.cpp - A plan as the runtime's schema has it --------------===//

#include "PlanTable.h"

#include "Plan/Plan.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace mlir;
using namespace heddle;
using bundle::SizeOp;
using graph::Size;

static_assert(static_cast<int>(plan::Movement::Receive) ==
              static_cast<int>(bundle::CollectiveKind::Receive));

static std::string getMemoryName(Value buffer) {
  StringRef memory = plan::getMemory(buffer);
  return memory == plan::kDevice ? "" : memory.str();
}

static uint8_t getElementBits(Value buffer) {
  return 8 * tile::getElementBytes(graph::getElement(buffer));
}

namespace {
/// Sizes as a program that computes each part once.
class SizeTable {
public:
  explicit SizeTable(std::vector<bundle::Size> &rows) : rows(rows) {}

  uint32_t add(const Size &size) {
    std::optional<uint32_t> sum;
    for (const Size::Term &term : size.getTerms()) {
      std::optional<uint32_t> product;
      for (const Size::Atom &atom : term.atoms)
        combine(product, SizeOp::Multiply, add(atom));
      if (!product || term.coefficient != 1)
        combine(product, SizeOp::Multiply,
                addRow(SizeOp::Constant, term.coefficient));
      combine(sum, SizeOp::Add, *product);
    }
    return sum ? *sum : addRow(SizeOp::Constant, 0);
  }

  std::vector<uint32_t> addAll(ArrayRef<Size> sizes) {
    std::vector<uint32_t> indices;
    for (const Size &size : sizes)
      indices.push_back(add(size));
    return indices;
  }

private:
  uint32_t add(const Size::Atom &atom) {
    if (atom.kind == Size::Atom::Symbol)
      return addRow(SizeOp::Symbol, atom.index);
    std::vector<uint32_t> operands = addAll(atom.operands);
    return addRow(atom.kind == Size::Atom::Clamp ? SizeOp::Clamp
                                                 : SizeOp::FloorDivide,
                  operands[0], operands[1]);
  }

  void combine(std::optional<uint32_t> &total, SizeOp op, uint32_t next) {
    total = total ? addRow(op, *total, next) : next;
  }

  uint32_t addRow(SizeOp op, int64_t a, int64_t b = 0) {
    auto [entry, isNew] = indices.try_emplace({op, a, b}, rows.size());
    if (isNew)
      rows.emplace_back(op, a, b);
    return entry->second;
  }

  std::vector<bundle::Size> &rows;
  std::map<std::tuple<SizeOp, int64_t, int64_t>, uint32_t> indices;
};

class PlanWriter {
public:
  PlanWriter(ModuleOp module, bundle::PlanT &plan)
      : function(graph::getFunction(module)), mesh(coll::getMesh(function)),
        plan(plan), sizes(plan.sizes) {
    for (auto [index, kernel] : llvm::enumerate(module.getOps<ModuleOp>()))
      kernels[kernel.getSymNameAttr()] = index;
  }

  void write() {
    plan.name = function.getSymName();
    plan.symbols = graph::getTypicalValues(function).size();
    writeMesh();
    writeConditions();
    for (BlockArgument argument : function.getArguments())
      writeArgument(argument);
    for (OpOperand &result : function.front().getTerminator()->getOpOperands())
      writeResult(result.get(), result.getOperandNumber());
    for (Operation &op : function.getOps())
      TypeSwitch<Operation *>(&op)
          .Case<plan::SlotOp, plan::BorrowOp, plan::LaunchOp, plan::StartOp,
                plan::FinishOp, plan::RecordOp, plan::WaitOp>(
              [&](auto op) { write(op); });
  }

private:
  void writeMesh() {
    if (!mesh)
      return;
    for (auto [name, extent] : llvm::zip(mesh.getAxes(), mesh.getExtents())) {
      bundle::AxisT &axis = append(plan.mesh);
      axis.name = name.str();
      axis.extent = extent;
    }
    if (coll::StageAttr stage = plan::getStage(function))
      plan.stage_axis = static_cast<int32_t>(*mesh.find(stage.getAxis()));
  }

  std::vector<uint32_t> findAxes(coll::AxesRef axes) const {
    std::vector<uint32_t> indices;
    for (StringAttr axis : axes)
      indices.push_back(*mesh.find(axis));
    return indices;
  }

  void writePlacement(bundle::ValueT &value, DictionaryAttr port) {
    if (auto stage = port.getAs<coll::StageAttr>(coll::kStageAttr)) {
      value.stage_axis = static_cast<int32_t>(*mesh.find(stage.getAxis()));
      value.stage = stage.getIndex();
    }
    auto placement = port.getAs<coll::PlacementAttr>(coll::kPlacementAttr);
    auto whole = port.getAs<graph::SizesAttr>(coll::kWholeAttr);
    if (!placement || !whole)
      return;
    for (auto [parts, extent] :
         llvm::zip(placement.getDims(), whole.getValues())) {
      bundle::SplitT &split = append(value.splits);
      for (const coll::Part &stated : parts) {
        bundle::PartT &part = append(split.parts);
        part.extent = (parts.size() > 1 ? stated.extent : extent)
                          .evaluate(graph::getTypicalValues(function));
        part.axes = findAxes(stated.axes);
      }
    }
  }

  void writeConditions() {
    auto values =
        function->getAttrOfType<graph::SizesAttr>(graph::kConditionsAttr);
    auto reasons = function->getAttrOfType<ArrayAttr>(graph::kReasonsAttr);
    if (!values)
      return;
    for (auto [value, reason] :
         llvm::zip(values.getValues(), reasons.getAsValueRange<StringAttr>())) {
      bundle::ConditionT &condition = append(plan.conditions);
      condition.size = sizes.add(value);
      condition.reason = reason;
    }
  }

  void number(Value buffer) { buffers.try_emplace(buffer, buffers.size()); }

  void describe(bundle::ValueT &value, Value buffer, unsigned position,
                ArrayRef<Size> strides, DictionaryAttr port) {
    number(buffer);
    StringAttr name = plan::getStated(buffer, graph::kNameAttr);
    value.name = name ? name.str() : std::to_string(position);
    value.dtype = plan::getDtype(buffer);
    value.element_bits = getElementBits(buffer);
    value.shape = sizes.addAll(graph::getShape(buffer));
    value.strides = sizes.addAll(strides);
    value.memory = getMemoryName(buffer);
    if (port)
      writePlacement(value, port);
  }

  void writeArgument(BlockArgument argument) {
    unsigned index = argument.getArgNumber();
    bundle::ValueT &value = append(plan.arguments);
    describe(value, argument, index, graph::getArgumentStrides(function, index),
             function.getArgAttrDict(index));
    value.unaligned =
        function.getArgAttr(index, graph::kUnalignedAttr) != nullptr;
    value.constant =
        function.getArgAttr(index, graph::kConstantAttr) != nullptr;
    Type element = graph::getElement(argument);
    if (graph::isScalarArgument(argument))
      value.kind = element.isF64()        ? bundle::Kind::Float
                   : element.isInteger(1) ? bundle::Kind::Bool
                                          : bundle::Kind::Int;
    if (auto symbol =
            function.getArgAttrOfType<IntegerAttr>(index, graph::kSymbolAttr))
      value.value = static_cast<int32_t>(
          sizes.add(Size::symbol(symbol.getValue().getZExtValue())));
  }

  void writeResult(Value buffer, unsigned index) {
    if (BlockArgument updated = graph::getUpdated(function, index))
      plan.arguments[updated.getArgNumber()]->updated = true;
    else
      describe(append(plan.results), buffer, index,
               graph::getResultStrides(function, index),
               function.getResultAttrDict(index));
  }

  bundle::TemporaryT &addTemporary(Value buffer) {
    number(buffer);
    bundle::TemporaryT &temporary = append(plan.temporaries);
    temporary.element_bits = getElementBits(buffer);
    temporary.elements = sizes.add(graph::getType(buffer).getNumElements());
    temporary.memory = getMemoryName(buffer);
    return temporary;
  }

  void write(plan::SlotOp slot) {
    bundle::TemporaryT &temporary = addTemporary(slot);
    for (Value lower : slot.getAbove())
      temporary.above.push_back(buffers.lookup(lower) - plan.arguments.size() -
                                plan.results.size());
  }

  void write(plan::BorrowOp borrow) {
    addTemporary(borrow).inside = buffers.lookup(borrow.getLender());
    if (auto argument = dyn_cast<BlockArgument>(borrow.getLender()))
      plan.arguments[argument.getArgNumber()]->updated = true;
  }

  void writeOperand(bundle::OperandT &operand, Value input) {
    if (auto window = input.getDefiningOp<plan::WindowOp>()) {
      operand.buffer = buffers.lookup(window.getBuffer());
      operand.offset = sizes.add(window.getOffset().front());
      operand.shape = sizes.addAll(window.getShape());
      operand.strides = sizes.addAll(window.getStrides());
    } else if (auto size = input.getDefiningOp<plan::SizeOp>()) {
      operand.offset = sizes.add(size.getValue().front());
    } else {
      operand.buffer = buffers.lookup(input);
    }
  }

  template <typename Action>
  void addStep(Action action, std::string name, uint32_t number = 0) {
    Stream &stream = streams[number];
    stream.last = plan.steps.size();
    bundle::StepT &step = append(plan.steps);
    step.action.Set(std::move(action));
    step.stream = number;
    step.name = std::move(name);
    step.after = std::exchange(stream.awaited, {});
    plan.streams = std::max(plan.streams, number + 1);
  }

  void write(plan::LaunchOp op) {
    bundle::LaunchT launch;
    launch.kernel = kernels.lookup(op.getKernelAttr().getAttr());
    launch.grid = sizes.addAll(op.getGrid());
    for (Value input : op.getInputs())
      writeOperand(append(launch.operands), input);
    llvm::SmallSetVector<StringRef, 8> fused;
    fused.insert_range(op.getFused().getAsValueRange<StringAttr>());
    addStep(std::move(launch), llvm::join(fused, ", "), op.getStream());
  }

  void writeSpan(bundle::SpanT &span, Value view) {
    auto window = view.getDefiningOp<plan::WindowOp>();
    span.buffer = buffers.lookup(window.getBuffer());
    span.offset = sizes.add(window.getOffset().front());
    span.elements = sizes.add(window.getShape().front());
    span.dtype = plan::getDtype(window.getBuffer().getType().getElementType());
  }

  template <typename Action>
  void addStart(Action action, plan::StartOp op) {
    for (Value source : op.getSources())
      writeSpan(append(action.inputs), source);
    for (Value target : op.getTargets())
      writeSpan(append(action.outputs), target);
    flights[op] = plan.steps.size();
    addStep(std::move(action), op.getCause().str());
  }

  void write(plan::StartOp op) {
    if (op.getKind() == plan::Movement::Transfer)
      return addStart(bundle::TransferT(), op);
    bundle::CollectiveT collective;
    collective.kind = static_cast<bundle::CollectiveKind>(op.getKind());
    collective.axes = findAxes(coll::toAxes(op.getOver()));
    collective.peers = op.getPeers().vec();
    addStart(std::move(collective), op);
  }

  void write(plan::FinishOp op) {
    bundle::WaitT wait;
    wait.step = flights.lookup(op.getFlight());
    addStep(wait, "");
  }

  void write(plan::RecordOp record) {
    events[record] = streams[record.getStream()].last;
  }

  void write(plan::WaitOp wait) {
    if (std::optional<uint32_t> step = events.lookup(wait.getEvent()))
      streams[wait.getStream()].awaited.push_back(*step);
  }

  struct Stream {
    /// Its latest step, and those that its next one waits for.
    std::optional<uint32_t> last;
    std::vector<uint32_t> awaited;
  };

  func::FuncOp function;
  coll::MeshAttr mesh;
  bundle::PlanT &plan;
  SizeTable sizes;
  DenseMap<StringAttr, uint32_t> kernels;
  DenseMap<Value, int32_t> buffers;
  DenseMap<Value, uint32_t> flights;
  DenseMap<Value, std::optional<uint32_t>> events;
  std::map<uint32_t, Stream> streams;
};
} // namespace

void heddle::writePlanTable(ModuleOp module, bundle::PlanT &plan) {
  PlanWriter(module, plan).write();
}
