//===- Sweep.cpp - A block of element-wise work as one loop ---------------===//

#include "Sweep.h"

#include "Prefetch.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::cpu;
using tile::isTile;

/// Every store is tested against every access.
constexpr unsigned kMaxAccesses = 24;
/// A shorter loop would not repay those tests.
constexpr int64_t kMinVectors = 8;
/// How far a load prefetches, which is most often into the next tile.
constexpr int64_t kElementsAhead = 256;

bool heddle::cpu::isOnTiles(Operation &op) {
  return llvm::any_of(op.getOperands(), isTile) ||
         llvm::any_of(op.getResults(), isTile);
}

/// The tile that an op on tiles makes or stores.
static Value getTile(Operation &op) {
  auto store = dyn_cast<tile::StoreOp>(op);
  return store ? store.getValue() : op.getResult(0);
}

static bool isPlainRow(auto access) {
  return !access.getMask() &&
         tile::getShape(getTile(*access).getType()).size() == 1 &&
         WindowFacts(access).innerDim == 0U;
}

/// These cost nothing to compute wherever they are read.
static bool isSource(Operation &op) {
  return isa<arith::ConstantOp, tile::SplatOp, tile::IotaOp>(op);
}

static bool canJoin(Operation &op) {
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return isPlainRow(load);
  if (auto store = dyn_cast<tile::StoreOp>(op))
    return isPlainRow(store);
  return isSource(op) ||
         (op.hasTrait<OpTrait::Elementwise>() && op.getNumResults() == 1);
}

static bool canRunFirst(const LoopEmitter &b, Operation &op) {
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return b.fusion.isConstant(load.getView());
  return op.getNumRegions() == 0 && isPure(&op);
}

bool heddle::cpu::canSweep(const LoopEmitter &b, Block &block) {
  Shape shape;
  unsigned accesses = 0;
  bool sparesScratch = false;
  for (Operation &op : block.without_terminator()) {
    if (!isOnTiles(op)) {
      if (!canRunFirst(b, op))
        return false;
      continue;
    }
    if (!canJoin(op))
      return false;
    Shape own = tile::getShape(getTile(op).getType());
    if (!shape.empty() && own != shape)
      return false;
    shape = own;
    accesses += isa<tile::LoadOp, tile::StoreOp>(op);
    sparesScratch |= op.getNumResults() == 1 && !op.use_empty() &&
                     !b.fusion.isFused(op.getResult(0));
  }
  return sparesScratch && !isOnTiles(*block.getTerminator()) &&
         accesses <= kMaxAccesses && shape.size() == 1 &&
         shape[0] % b.lanes == 0 && shape[0] >= kMinVectors * b.lanes;
}

namespace {
/// The bytes of a load or a store.
struct Row {
  Value address, isInterior;
  int64_t width = 0, bytes = 0;
};
} // namespace

static Row locate(LoopEmitter &b, auto access) {
  Type type = getTile(*access).getType();
  Shape shape = tile::getShape(type);
  WindowValues window = b.getWindow(access, shape);
  int64_t width = tile::getElementBytes(type);
  return {window.address, window.isInterior(b, shape), width, width * shape[0]};
}

/// Whether no element of one row shares a byte with another element of the
/// other, so that the order of the vectors does not matter.
static Value areInStep(LoopEmitter &b, const Row &x, const Row &y) {
  Value distance = b.sub(y.address, x.address);
  Value areApart =
      b.bitOr(b.sge(distance, x.bytes), b.slt(distance, 1 - y.bytes));
  return x.width == y.width ? b.bitOr(areApart, b.eq(distance, 0)) : areApart;
}

static void emitVector(LoopEmitter &b, Block &block,
                       const llvm::MapVector<Operation *, Row> &rows,
                       const Position &position) {
  IRMapping vectors;
  auto vectorOf = [&](Value value) {
    if (!vectors.contains(value))
      vectors.map(value, b.evaluate(value, position));
    return vectors.lookup(value);
  };
  for (Operation &op : block.without_terminator()) {
    if (!isOnTiles(op) || isSource(op))
      continue;
    b.setLoc(op.getLoc());
    Value tile = getTile(op);
    auto type = VectorType::get(position.lanes, getElementTypeOrSelf(tile));
    const auto *row = rows.find(&op);
    if (row == rows.end()) {
      vectors.map(tile, b.vectorize(&op, position.lanes, vectorOf));
      continue;
    }
    int64_t width = row->second.width;
    Value pointer = b.advance(b.toPointer(row->second.address),
                              b.mul(position.index[0], width));
    if (isa<tile::StoreOp>(op)) {
      LLVM::StoreOp::create(b, vectorOf(tile), pointer, width);
      continue;
    }
    prefetch(b, b.advance(pointer, kElementsAhead * width), Cache::L1);
    vectors.map(tile, LLVM::LoadOp::create(b, type, pointer, width));
  }
}

void heddle::cpu::sweep(LoopEmitter &b, Block &block,
                        function_ref<void()> otherwise) {
  llvm::MapVector<Operation *, Row> rows;
  Shape shape;
  Value isSafe = b.i1(true);
  for (Operation &op : llvm::make_filter_range(block, isOnTiles)) {
    shape = tile::getShape(getTile(op).getType());
    auto store = dyn_cast<tile::StoreOp>(op);
    auto load = dyn_cast<tile::LoadOp>(op);
    if (!store && !load)
      continue;
    Row row = store ? locate(b, store) : locate(b, load);
    isSafe = b.bitAnd(row.isInterior, isSafe);
    for (auto &[earlier, other] : rows)
      if (store || isa<tile::StoreOp>(earlier))
        isSafe = b.bitAnd(areInStep(b, other, row), isSafe);
    rows[&op] = row;
  }
  b.when(
      isSafe,
      [&] {
        b.forEach(shape, 0, [&](const Position &position) {
          emitVector(b, block, rows, position);
        });
      },
      otherwise);
}
