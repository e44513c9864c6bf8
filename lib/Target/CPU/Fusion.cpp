//===- Fusion.cpp - Which tiles the CPU keeps in memory -------------------===//

#include "Fusion.h"

#include "Layout/Layout.h"
#include "Tile/Tile.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::cpu;

/// Bounds the recursion that evaluates a fused tile.
constexpr unsigned kMaxDepth = 64;
/// The most ops that are worth repeating to spare a trip through memory.
constexpr unsigned kMaxCheapOps = 12;

bool heddle::cpu::readsAnywhere(Operation *op) {
  auto reshape = dyn_cast<tile::ReshapeOp>(op);
  if (!reshape)
    return isa<tile::TakeOp>(op);
  return !layout::differOnlyInUnitDims(reshape.getSource().getType().getShape(),
                                       reshape.getType().getShape());
}

static bool canFuse(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() ||
         isa<arith::ConstantOp, tile::SplatOp, tile::IotaOp, tile::BroadcastOp,
             tile::ReshapeOp, tile::TransposeOp, tile::TakeOp>(op);
}

/// Whether `value` is a little arithmetic on scalars and coordinates.
static bool isCheap(Value value, unsigned &budget) {
  if (!isa<RankedTensorType>(value.getType()))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || !canFuse(op) || readsAnywhere(op) || budget == 0 ||
      !isa<arith::ArithDialect, tile::TileDialect>(op->getDialect()))
    return false;
  --budget;
  return llvm::all_of(op->getOperands(),
                      [&](Value operand) { return isCheap(operand, budget); });
}

/// Whether `op` is a load that may wait for its reader. Its rows must be those
/// that vectors run along, unless the reader does nothing but move it.
bool Fusion::canDefer(Operation *op) const {
  auto load = dyn_cast<tile::LoadOp>(op);
  if (!load || !isConstant(load.getView()))
    return false;
  return llvm::all_of(op->getUsers(),
                      llvm::IsaPred<tile::DotOp, tile::StoreOp>) ||
         WindowFacts(load).innerDim ==
             tile::getLastLongDim(tile::getShape(load.getType()));
}

Fusion::Uses Fusion::findUses(OpResult tile) const {
  Operation *op = tile.getOwner();
  Uses found{false, nullptr, op, 0};
  bool isReadOnce = true;
  bool needsMemory = false;
  for (OpOperand &use : tile.getUses()) {
    Operation *user = use.getOwner();
    Uses reader;
    if (user->getNumResults() == 1)
      reader = uses.lookup(user->getResult(0));
    if (!reader.isFused) {
      // These ops read each operand in a loop of its own.
      bool isSeparate = isa<tile::DotOp>(user) || user->getNumRegions() > 0 ||
                        user->hasTrait<OpTrait::IsTerminator>();
      reader = {false, isSeparate ? static_cast<void *>(&use) : user, user, 0};
    }
    needsMemory |= readsAnywhere(user) && use.getOperandNumber() == 0;
    isReadOnce &= reader.loop && (!found.loop || found.loop == reader.loop) &&
                  user->getBlock() == op->getBlock() &&
                  !isa<tile::BroadcastOp>(user);
    found.loop = reader.loop;
    found.depth = std::max(found.depth, reader.depth + 1);
    Operation *last = op->getBlock()->findAncestorOpInBlock(*reader.last);
    if (found.last->isBeforeInBlock(last))
      found.last = last;
  }
  if (!isReadOnce)
    found.loop = nullptr;
  unsigned budget = kMaxCheapOps;
  found.isFused = (canFuse(op) || canDefer(op)) && !needsMemory &&
                  ((isReadOnce && found.depth < kMaxDepth) ||
                   isa<tile::BroadcastOp>(op) || isCheap(tile, budget));
  return found;
}

bool Fusion::canOverwrite(BlockArgument carried, OpOperand &next) const {
  Block *body = carried.getOwner();
  Operation *writer = next.get().getDefiningOp();
  if (!writer || writer->getBlock() != body)
    return false;
  if (isFused(next.get()))
    writer = next.getOwner();
  auto writesWhereItReads = [&](OpOperand &use) {
    if (auto dot = dyn_cast<tile::DotOp>(writer))
      return &use == &dot.getAccMutable();
    return &use == &next || writer->hasTrait<OpTrait::Elementwise>();
  };
  // A reduction is computed early, with its source.
  if (isa<tile::ReduceOp>(writer) || writer->getNumRegions() > 0)
    return false;

  // Tiles that read `carried`'s memory, and whether each element reads its own.
  llvm::SetVector<std::pair<Value, unsigned>> readers;
  readers.insert({carried, true});
  for (size_t index = 0; index < readers.size(); ++index) {
    auto [tile, isInPlace] = readers[index];
    for (OpOperand &use : tile.getUses()) {
      Operation *user = use.getOwner();
      if (user->getNumResults() == 1 && isFused(user->getResult(0)))
        readers.insert({user->getResult(0),
                        isInPlace && user->hasTrait<OpTrait::Elementwise>()});
      else if (user == writer
                   ? !isInPlace || !writesWhereItReads(use)
                   : !body->findAncestorOpInBlock(*user)->isBeforeInBlock(
                         writer))
        return false;
    }
  }
  return true;
}

Fusion::Fusion(func::FuncOp kernel) : memory(kernel) {
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    for (OpResult result : op->getOpResults()) {
      if (isa<RankedTensorType>(result.getType())) {
        Uses found = findUses(result);
        uses[result] = found;
      }
    }
  });
}
