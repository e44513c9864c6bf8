//===- Prefetch.cpp - Fetch the next tiles during work on these -----------===//

#include "Prefetch.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::cpu;

/// A larger window would push the tiles in use out of the cache.
constexpr int64_t kMaxLines = 256 * 1024 / kCacheLineBytes;
constexpr int64_t kMaxUnroll = 4;
/// A row that starts inside a line ends in one more. That matters if it is
/// short.
constexpr int64_t kShortRowLines = 32;
constexpr size_t kMaxWindows = 4;
constexpr unsigned kMaxDepth = 16;
constexpr int kFractionBits = 16;

namespace {
/// Computes the kernel's scalars again, as they will be at another time.
struct Forecast {
  LoopEmitter &b;
  bool isNextBlock;
  IRMapping values = IRMapping();

  /// What cannot be computed again is taken to stay as it is, and is null if it
  /// is yet to be computed at all.
  Value get(Value value, unsigned depth = 0) {
    if (Value known = values.lookupOrNull(value))
      return known;
    Value now = b.scalars.lookupOrNull(value);
    Operation *op = value.getDefiningOp();
    if (auto id = dyn_cast_if_present<tile::BlockIdOp>(op))
      return b.add(b.blockIds[id.getAxis()], isNextBlock && id.getAxis() == 0);
    if (!op || depth == kMaxDepth ||
        !isa<arith::ArithDialect>(op->getDialect()) ||
        op->getNumResults() != 1 || !isPure(op))
      return now;
    bool changes = !now;
    for (Value operand : op->getOperands()) {
      Value later = get(operand, depth + 1);
      if (!later)
        return {};
      values.map(operand, later);
      changes |= later != b.scalars.lookupOrNull(operand);
    }
    return changes ? b.clone(*op, values)->getResult(0) : now;
  }

  /// Where the window of a load or a store will start, and whether it moves.
  std::pair<Value, bool> locate(auto access) {
    const ViewValues &view = b.views.at(getRoot(access.getView()));
    Value address = view.address;
    bool moves = false;
    for (auto [dim, offset] : llvm::zip_equal(view.dims, access.getOffsets())) {
      Value later = get(offset);
      if (!later)
        return {};
      moves |= later != b.scalars.lookupOrNull(offset);
      address = b.add(address, b.mul(later, dim.stride));
    }
    return {address, moves};
  }
};
} // namespace

Value heddle::cpu::findWindow(LoopEmitter &b, tile::LoadOp load) {
  return Forecast{b, false}.locate(load).first;
}

Value heddle::cpu::findNextWindow(LoopEmitter &b, tile::LoadOp load) {
  Forecast nextBlock{b, true};
  auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
  if (!loop) {
    auto [address, moves] = nextBlock.locate(load);
    return moves ? address : Value();
  }
  Value counter = loop.getInductionVar();
  Value next =
      b.add(b.scalars.lookup(counter), b.scalars.lookup(loop.getStep()));
  Forecast nextIteration{b, false};
  nextIteration.values.map(counter, next);
  auto [address, moves] = nextIteration.locate(load);
  if (!moves)
    return {};
  Value start = nextBlock.get(loop.getLowerBound());
  nextBlock.values.map(counter, start);
  return b.select(b.slt(next, b.scalars.lookup(loop.getUpperBound())), address,
                  nextBlock.locate(load).first);
}

/// Takes on a window of `access`. Returns false to leave it to a longer loop.
bool Prefetcher::claim(auto access, Shape shape, function_ref<Value()> locate) {
  Type type = cast<tile::ViewType>(access.getView().getType()).getElementType();
  std::optional<unsigned> inner = WindowFacts(access).innerDim;
  if (!inner)
    return true;
  Window window{
      {},
      {},
      1,
      llvm::divideCeilSigned(shape[*inner] * tile::getElementBytes(type),
                             kCacheLineBytes)};
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    if (dim == inner || extent == 1)
      continue;
    if (window.rows > 1)
      return true;
    window.rows = extent;
    window.stride = b.views.at(getRoot(access.getView()))
                        .dims[access.getDims()[dim]]
                        .stride;
  }
  window.linesPerRow += window.linesPerRow < kShortRowLines;
  if (window.rows * window.linesPerRow >
      std::min(kMaxLines, steps * maxLinesPerStep))
    return false;
  if (Value address = locate()) {
    window.origin = b.toPointer(address);
    windows.push_back(window);
  }
  return true;
}

Prefetcher::Prefetcher(LoopEmitter &b, int64_t steps, int64_t maxLinesPerStep)
    : b(b), steps(steps), maxLinesPerStep(maxLinesPerStep) {
  llvm::erase_if(b.unfetched, [&](Operation *op) {
    if (windows.size() == kMaxWindows)
      return false;
    if (auto load = dyn_cast<tile::LoadOp>(op))
      return claim(load, tile::getShape(load.getType()),
                   [&] { return findNextWindow(b, load); });
    auto store = cast<tile::StoreOp>(op);
    return claim(store, tile::getShape(store.getValue().getType()),
                 [&] { return Forecast{b, false}.locate(store).first; });
  });
}

Prefetcher::Prefetcher(LoopEmitter &b, int64_t steps, int64_t maxLinesPerStep,
                       tile::LoadOp load, Shape shape, Value address)
    : b(b), steps(steps), maxLinesPerStep(maxLinesPerStep) {
  claim(load, shape, [&] { return address; });
}

void Prefetcher::fetch(Value step) const {
  for (const Window &window : windows) {
    int64_t lines = window.rows * window.linesPerRow;
    Value first = lines % steps == 0
                      ? b.mul(step, lines / steps)
                      : b.shift(b.mul(step, llvm::divideCeilSigned(
                                                lines << kFractionBits, steps)),
                                -kFractionBits);
    auto fetchLine = [&](Value line) {
      Value offset = b.mul(line, kCacheLineBytes);
      if (window.rows > 1) {
        Value row =
            b.resize(b.udiv(b.resize(line, 32), window.linesPerRow), 64);
        Value gap = b.sub(window.stride, window.linesPerRow * kCacheLineBytes);
        offset = b.add(offset, b.mul(row, gap));
      }
      prefetch(b, b.advance(window.origin, offset), Cache::L2);
    };
    int64_t share = llvm::divideCeilSigned(lines, steps);
    if (share > kMaxUnroll)
      b.loop(first, b.add(first, share), 1, fetchLine);
    else
      for (int64_t next : llvm::seq(share))
        fetchLine(b.add(first, next));
  }
}

void Prefetcher::fetch(const Position &position, Shape shape) const {
  if (windows.empty())
    return;
  unsigned axis = position.axis.value_or(0);
  Value row = b.i64(0);
  for (auto [dim, extent] : llvm::enumerate(shape))
    if (dim != axis)
      row = b.add(b.mul(row, extent), position.index[dim]);
  fetch(b.add(b.mul(row, llvm::divideCeilSigned(shape[axis], position.lanes)),
              b.udiv(position.index[axis], position.lanes)));
}

int64_t heddle::cpu::countVectors(const LoopEmitter &b, Shape shape,
                                  unsigned axis) {
  return ShapedType::getNumElements(shape) / shape[axis] *
         llvm::divideCeilSigned(shape[axis], b.getLanes(shape[axis]));
}

void heddle::cpu::prefetch(LoopEmitter &b, Value pointer, Cache cache) {
  LLVM::Prefetch::create(b, pointer, /*rw=*/0, static_cast<uint32_t>(cache),
                         /*cache=*/1);
}
