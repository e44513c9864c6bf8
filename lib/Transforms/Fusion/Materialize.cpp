//===- Materialize.cpp - Which tensors get memory -------------------------===//

#include "Materialize.h"
#include "Schedule.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

static unsigned getCost(Operation *op) {
  if (isa<arith::ConstantOp, arith::BitcastOp>(op) ||
      op->hasTrait<OpTrait::IsTerminator>())
    return 0;
  if (isa<arith::DivFOp, arith::DivSIOp, arith::DivUIOp, arith::RemSIOp,
          arith::RemUIOp>(op))
    return 8;
  if (isa<math::AbsFOp, math::AbsIOp, math::FmaOp, math::FloorOp, math::CeilOp,
          math::CopySignOp>(op))
    return 1;
  return isa<math::MathDialect>(op->getDialect()) ||
                 isa<arith::RemFOp, scf::ForOp>(op)
             ? 16
             : 1;
}

Weight::Weight(const Formula &formula) {
  for (const Term &term : formula.terms) {
    if (term.kind == Term::Map)
      term.op->getRegion(0).walk([&](Operation *op) { cost += getCost(op); });
    else
      cost += term.kind == Term::Gather ? 16 : term.kind != Term::Load;
    if (term.kind != Term::Gather && !formula.isFull(term))
      continue;
    bytes += tile::getElementBytes(term.element);
    if (Group *writer = term.buffer->writer;
        writer && term.kind == Term::Load && !term.isLate &&
        (isa<graph::ContractOp>(writer->op) || writer->kind == Group::Call))
      resultBytes = std::max(resultBytes, tile::getElementBytes(term.element));
  }
}

DenseMap<Value, Demand> fusion::findDemands(func::FuncOp function,
                                            Typical typical) {
  DenseMap<Value, Demand> demands;
  auto count = [&](Value tensor) {
    return graph::countElements(tensor, typical.symbols);
  };
  for (Operation &op : llvm::reverse(function.front())) {
    if (isa<graph::ViewOp, graph::ReshapeOp, graph::PadOp, graph::AfterOp>(
            op)) {
      Demand through = demands.lookup(op.getResult(0));
      Demand &demand = demands[op.getOperand(0)];
      demand.readers = llvm::SaturatingAdd(demand.readers, through.readers);
      demand.isRepeated |= through.isRepeated ||
                           (isa<graph::ViewOp>(op) &&
                            count(op.getResult(0)) > count(op.getOperand(0)));
      continue;
    }
    for (Value operand :
         llvm::SmallDenseSet<Value>(op.operand_begin(), op.operand_end()))
      ++demands[operand].readers;
  }
  return demands;
}

std::optional<StringRef> fusion::findReasonToStore(const Formula &formula,
                                                   Demand demand) {
  Weight weight(formula);
  unsigned own = tile::getElementBytes(formula.terms.back().element);
  if (weight.resultBytes > own)
    return "it is narrower than what it is made of";
  if (demand.isRepeated && !weight.isCheap())
    return "it is broadcast, and too costly to repeat";
  if (demand.readers > 1 &&
      (!weight.isCheap() || weight.bytes > own || weight.resultBytes == own))
    return "several ops read it";
  return std::nullopt;
}

bool fusion::suitsPrologue(const Formula &formula, double repeats,
                           const Gpu *gpu, Typical typical) {
  Weight weight(formula);
  double elements = 1;
  for (const Loop &loop : formula.loops)
    elements *= static_cast<double>(typical(loop.extent));
  // A CPU converts operands as it packs them. On a GPU they would pass through
  // registers on their way to shared memory, which only a saved launch makes up
  // for.
  bool isSlight = gpu ? elements * repeats <= (1 << 20) : weight.bytes <= 8;
  return !formula.has(Term::Checked) &&
         (weight.isCheap() ? isSlight : repeats <= 1 && (!gpu || isSlight));
}

bool fusion::isOversized(const Formula &formula) {
  return formula.terms.size() > 96 || formula.loops.size() > graph::kMaxRank ||
         formula.countArgumentBytes() > 1024 || Weight(formula).cost > 600;
}

Sizes fusion::chooseStrides(const Formula &formula, ArrayRef<Size> shape,
                            Typical typical) {
  const Term *load = formula.findLargestLoad(typical);
  if (!load || !formula.isFull(*load))
    return graph::getRowMajorStrides(shape);
  SmallVector<double> distances(shape.size(), INFINITY);
  for (auto [loop, step] : llvm::zip(formula.loops, load->access->steps))
    if (step.moves())
      distances[loop.dim] =
          std::min(distances[loop.dim],
                   std::abs(static_cast<double>(typical(step.stride))));
  Sizes strides(shape.size());
  Size count = 1;
  for (unsigned dim :
       sortBy(llvm::to_vector(llvm::reverse(llvm::seq<unsigned>(shape.size()))),
              [&](unsigned dim) { return distances[dim]; }))
    strides[dim] = std::exchange(count, count * shape[dim]);
  return strides;
}
