//===- Views.cpp - What is known of views and their accesses --------------===//

#include "heddle/Analysis/Views.h"

#include "Block/Block.h"
#include "Simt/Simt.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

BlockArgument heddle::getRoot(Value view) {
  while (isa_and_present<tile::NarrowOp, tile::PackedOp>(view.getDefiningOp()))
    view = view.getDefiningOp()->getOperand(0);
  return cast<BlockArgument>(view);
}

tile::FactsAttr heddle::getFacts(Value view) {
  BlockArgument root = getRoot(view);
  auto kernel = cast<func::FuncOp>(root.getOwner()->getParentOp());
  if (auto facts = kernel.getArgAttrOfType<tile::FactsAttr>(root.getArgNumber(),
                                                            tile::kFactsAttr))
    return facts;
  return tile::FactsAttr::get(view.getContext(), -1, false, false, false, false,
                              false);
}

unsigned heddle::getAliasClass(Value view) {
  return getFacts(view).getDistinct() ? getRoot(view).getArgNumber() + 1 : 0;
}

Value heddle::getAccessedView(Operation *op) {
  if (isa<tile::DimOp, tile::NarrowOp, tile::PackedOp>(op))
    return {};
  for (Value operand : op->getOperands())
    if (isa<tile::ViewType>(operand.getType()))
      return operand;
  return {};
}

bool heddle::writesView(Operation *op) {
  return isa<tile::StoreOp, tile::AccumulateOp, tile::ScatterOp, tile::AtomicOp,
             block::CopyOutOp>(op);
}

MemoryUses::MemoryUses(func::FuncOp kernel) {
  kernel.walk([&](Operation *op) {
    ordered |= isa<tile::GridSyncOp>(op);
    Value view = getAccessedView(op);
    if (!view)
      return;
    ++accesses[getAliasClass(view)];
    sums[getAliasClass(view)] += isa<tile::AccumulateOp>(op);
    if (writesView(op))
      written.insert(getAliasClass(view));
    if (auto atomic = dyn_cast<tile::AtomicOp>(op))
      ordered |= atomic.getOrder() != tile::MemoryOrder::Relaxed;
  });
}

/// A lower bound on the zero bits at the low end of `value`. The search visits
/// at most `budget` values, which also ends it on a loop's back edge.
static unsigned countLowZeros(Value value, unsigned &budget) {
  APInt constant;
  if (matchPattern(value, m_ConstantInt(&constant)))
    return constant.countr_zero();
  if (budget == 0)
    return 0;
  --budget;
  auto zeros = [&](Value operand) { return countLowZeros(operand, budget); };
  auto least = [&](Value lhs, Value rhs) {
    unsigned first = zeros(lhs);
    return first ? std::min(first, zeros(rhs)) : 0;
  };
  if (scf::ForOp loop = scf::getForInductionVarOwner(value))
    return least(loop.getStep(), loop.getLowerBound());
  Operation *op = value.getDefiningOp();
  if (!op)
    return 0;
  return TypeSwitch<Operation *, unsigned>(op)
      .Case<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp>(
          [&](auto op) { return least(op.getLhs(), op.getRhs()); })
      .Case<arith::ExtSIOp, arith::ExtUIOp, tile::SplatOp, tile::BroadcastOp,
            tile::ReshapeOp, tile::TransposeOp, layout::ConvertOp>(
          [&](Operation *op) { return zeros(op->getOperand(0)); })
      .Case([&](arith::SelectOp op) {
        return least(op.getTrueValue(), op.getFalseValue());
      })
      .Case([&](arith::MulIOp op) {
        return std::min(64U, zeros(op.getLhs()) + zeros(op.getRhs()));
      })
      .Case([&](arith::AndIOp op) {
        return std::max(zeros(op.getLhs()), zeros(op.getRhs()));
      })
      .Case([&](arith::ShLIOp op) {
        int64_t amount = getConstantIntValue(op.getRhs()).value_or(0);
        return zeros(op.getLhs()) + std::clamp<int64_t>(amount, 0, 64);
      })
      .Case([&](arith::ShRSIOp op) {
        int64_t amount = getConstantIntValue(op.getRhs()).value_or(64);
        return std::max<int64_t>(
            zeros(op.getLhs()) - std::clamp<int64_t>(amount, 0, 64), 0);
      })
      .Case([&](tile::DimOp op) {
        tile::FactsAttr facts = getFacts(op.getView());
        if (!facts.getWhole() ||
            facts.getUnitDim() != static_cast<int>(op.getDim()))
          return 0U;
        Type element = op.getView().getType().getElementType();
        return llvm::Log2_32(simt::kMaxAccessBytes /
                             tile::getElementBytes(element));
      })
      .Default(0U);
}

bool heddle::isMultipleOf(Value value, int64_t factor) {
  unsigned budget = 64;
  return countLowZeros(value, budget) >= llvm::Log2_64(factor);
}

/// An upper bound on the bits that `value` takes as an unsigned number.
static unsigned countBits(Value value, unsigned &budget) {
  APInt constant;
  if (matchPattern(value, m_ConstantInt(&constant)))
    return constant.getActiveBits();
  unsigned width = value.getType().getIntOrFloatBitWidth();
  if (budget == 0)
    return width;
  --budget;
  // A counter only rises, and stays below a signed bound.
  if (scf::ForOp loop = scf::getForInductionVarOwner(value))
    return width - (!loop.getUnsignedCmp() &&
                    countBits(loop.getLowerBound(), budget) < width);
  Operation *op = value.getDefiningOp();
  if (!op)
    return width;
  auto bits = [&](unsigned operand) {
    return countBits(op->getOperand(operand), budget);
  };
  return std::min(
      width,
      TypeSwitch<Operation *, unsigned>(op)
          .Case<arith::ExtUIOp, arith::DivUIOp, arith::RemUIOp>(
              [&](auto) { return bits(0); })
          .Case([&](arith::AddIOp) { return std::max(bits(0), bits(1)) + 1; })
          .Case([&](arith::MulIOp product) {
            std::optional<int64_t> factor =
                getConstantIntValue(product.getRhs());
            return bits(0) + (factor ? llvm::Log2_64_Ceil(*factor) : bits(1));
          })
          .Case([&](arith::ShRSIOp shift) {
            unsigned before = bits(0);
            auto amount = static_cast<uint64_t>(
                getConstantIntValue(shift.getRhs()).value_or(0));
            return before == width
                       ? width
                       : before - static_cast<unsigned>(
                                      std::min<uint64_t>(before, amount));
          })
          .Case([&](arith::MaxSIOp) {
            return width - (std::min(bits(0), bits(1)) < width);
          })
          .Case([&](arith::SelectOp) { return std::max(bits(1), bits(2)); })
          .Case([&](tile::DimOp) { return width - 1; })
          .Default(width));
}

bool heddle::isNonNegative(Value value) {
  unsigned budget = 64;
  return countBits(value, budget) < value.getType().getIntOrFloatBitWidth();
}

WindowFacts::WindowFacts(Value view, ValueRange offsets, ArrayRef<int32_t> dims)
    : isNarrowed(!isa<BlockArgument>(view)) {
  tile::FactsAttr facts = getFacts(view);
  const int32_t *inner = llvm::find(dims, facts.getUnitDim());
  if (inner == dims.end())
    return;
  innerDim = inner - dims.begin();
  if (facts.getAligned())
    vector = simt::kMaxAccessBytes /
             tile::getElementBytes(
                 cast<tile::ViewType>(view.getType()).getElementType());
  startsAligned = isMultipleOf(offsets[*inner], vector);
  endsAligned = facts.getWhole() || vector == 1;
  for (; auto narrow = view.getDefiningOp<tile::NarrowOp>();
       view = narrow.getView())
    if (static_cast<int32_t>(narrow.getDim()) == *inner)
      endsAligned &= isMultipleOf(narrow.getLower(), vector) &&
                     isMultipleOf(narrow.getUpper(), vector);
}
