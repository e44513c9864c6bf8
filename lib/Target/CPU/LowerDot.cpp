//===- LowerDot.cpp - Dots on the CPU -------------------------------------===//
//
// The right operand is packed a panel at a time: a few vectors wide, and only
// so deep that it stays in the first-level cache. Strips of the left operand
// and of the accumulator pass by it, and the microkernel holds one strip of the
// accumulator in registers.
//
//===----------------------------------------------------------------------===//

#include "Prefetch.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"

#include <numeric>

using namespace mlir;
using namespace heddle;
using namespace heddle::cpu;

/// Rows of accumulators in the microkernel. With an eighth of the registers as
/// its columns, a quarter of them is left for the operands.
constexpr int64_t kStripRows = 6;
/// Half of the smallest first-level cache in use.
constexpr int64_t kPanelBytes = 16 * 1024;
/// Unrolling hides the microkernel's counting and prefetching. With few sums it
/// takes twice as much.
constexpr int64_t kUnroll = 4, kManySums = 12;
/// A dot of few rows waits for memory, and is still best off asking early.
constexpr int64_t kMaxLinesPerStep = 32;

/// Covers `extent` with whole blocks in a loop, and then with one of the rest.
/// Blocks that start at `limit` or later are left out.
static void forEachBlock(LoopEmitter &b, int64_t extent, int64_t block,
                         Value limit, function_ref<void(Value, int64_t)> body) {
  int64_t whole = extent / block * block;
  if (whole > 0)
    b.loop(b.i64(0), b.smin(limit, whole), block,
           [&](Value start) { body(start, block); });
  if (whole < extent)
    b.when(b.slt(b.i64(whole), limit),
           [&] { body(b.i64(whole), extent - whole); });
}

/// The store that alone sees what `dot` gives, element for element, if its
/// window is settled before the dot and the loops that carry the sums.
static tile::StoreOp findOnlyStore(tile::DotOp dot) {
  tile::StoreOp found;
  SmallVector<Operation *> earliest = {dot};
  llvm::SetVector<Value> tiles;
  tiles.insert(dot);
  for (size_t index = 0; index < tiles.size(); ++index) {
    for (OpOperand &use : tiles[index].getUses()) {
      Operation *user = use.getOwner();
      auto loop = dyn_cast<scf::ForOp>(user->getParentOp());
      auto next = dyn_cast<tile::DotOp>(user);
      if (auto store = dyn_cast<tile::StoreOp>(user); store && !found) {
        found = store;
      } else if (loop && isa<scf::YieldOp>(user)) {
        tiles.insert(loop.getRegionIterArg(use.getOperandNumber()));
        tiles.insert(loop.getResult(use.getOperandNumber()));
        earliest.push_back(loop);
      } else if (user->hasTrait<OpTrait::Elementwise>() ||
                 (next && &use == &next.getAccMutable())) {
        tiles.insert_range(user->getResults());
      } else {
        return {};
      }
    }
  }
  if (!found)
    return {};
  DominanceInfo dominance;
  auto isSettled = [&](Value value) {
    return llvm::all_of(earliest, [&](Operation *op) {
      return dominance.properlyDominates(value, op);
    });
  };
  return isSettled(found.getView()) &&
                 llvm::all_of(found.getOffsets(), isSettled)
             ? found
             : nullptr;
}

/// The coordinate on `dim` from which a load's or a store's window is outside.
static Value findEnd(LoopEmitter &b, auto access, Shape shape, unsigned dim) {
  WindowValues window = b.getWindow(access, shape);
  return b.resize(b.add(window.dims[dim].first, window.dims[dim].count), 64);
}

/// How many rows and columns of `dot` matter. At a tensor's edge, not all do.
static std::array<Value, 2> findLimits(LoopEmitter &b, tile::DotOp dot) {
  Shape shape = dot.getType().getShape();
  tile::StoreOp store = findOnlyStore(dot);
  if (!store)
    return {b.i64(shape[0]), b.i64(shape[1])};
  return {findEnd(b, store, shape, 0), findEnd(b, store, shape, 1)};
}

/// The depth from which `operand` is known to hold zeros.
static Value findZeros(LoopEmitter &b, Value operand, unsigned dim) {
  Shape shape = tile::getShape(operand.getType());
  auto load = operand.getDefiningOp<tile::LoadOp>();
  return load && !load.getFill() ? findEnd(b, load, shape, dim)
                                 : b.i64(shape[dim]);
}

namespace {
/// A run of rows, columns or depths.
struct Span {
  Value start;
  int64_t size;
};

class DotLowering {
public:
  DotLowering(LoopEmitter &b, tile::DotOp dot)
      : b(b), dot(dot), element(dot.getType().getElementType()),
        bytes(tile::getElementBytes(element)),
        height(dot.getType().getDimSize(0)), width(dot.getType().getDimSize(1)),
        depth(dot.getLhs().getType().getDimSize(1)) {
    // A vector of 64-bit elements takes two registers.
    int64_t vectors = std::max<int64_t>(1, b.registers / 2 / bytes);
    panelWidth = vectors * b.lanes;
    stripRows = width * 2 <= panelWidth ? 2 * kStripRows : kStripRows;
    panelDepth = llvm::bit_floor<uint64_t>(kPanelBytes / bytes /
                                           std::min(panelWidth, width));
    // A thin last panel would not pay for its trip over the accumulator.
    if (depth <= panelDepth * 3 / 2)
      panelDepth = depth;
    int64_t sums = std::min(height, stripRows) *
                   llvm::divideCeilSigned(std::min(panelWidth, width), b.lanes);
    unroll = std::gcd(sums > kManySums ? kUnroll : 2 * kUnroll, depth);
    stripSteps = panelDepth / unroll;
  }

  void lower() {
    result = b.getResultBuffer(dot);
    acc = dot.getAcc();
    // Later panels add to the result, so then the first must too.
    bool isFused = b.fusion.isFused(acc);
    if (panelDepth < depth || (isFused && b.getCost({acc}, 1).ops > 0)) {
      if (isFused || b.buffers.at(acc).pointer != result.pointer)
        copy(b, {acc}, result);
      acc = dot;
    }

    bool packsLhs = !isReady(dot.getLhs());
    bool packsRhs =
        !isReady(dot.getRhs()) || b.buffers.at(dot.getRhs()).inner != 1;
    lhs = packsLhs ? allocate(height, depth) : b.buffers.at(dot.getLhs());
    rhs = packsRhs ? allocate(panelDepth, std::min(panelWidth, width))
                   : b.buffers.at(dot.getRhs());
    if (packsLhs)
      pack(dot.getLhs(), {b.i64(0), height}, {b.i64(0), depth},
           dot.getLhsUnsigned(), lhs);

    int64_t panelSteps = llvm::divideCeilSigned(height, stripRows) * stripSteps;
    int64_t layers = llvm::divideCeilSigned(depth, panelDepth);
    tile::LoadOp panelled = layers == 1 ? claimPanelledLoad() : nullptr;
    Prefetcher prefetcher(
        b, llvm::divideCeilSigned(width, panelWidth) * layers * panelSteps,
        kMaxLinesPerStep);
    zeros =
        b.smax(findZeros(b, dot.getLhs(), 1), findZeros(b, dot.getRhs(), 0));
    auto [rowLimit, columnLimit] = findLimits(b, dot);

    auto multiplyPanel = [&](Span depths, Span columns) {
      Buffer panel = rhs;
      if (packsRhs)
        pack(dot.getRhs(), depths, columns, dot.getRhsUnsigned(), rhs);
      else
        panel.pointer = b.getPointer(rhs, {{depths.start, columns.start}});
      std::optional<Prefetcher> nextPanel;
      if (panelled)
        nextPanel.emplace(b, panelSteps, kMaxLinesPerStep, panelled,
                          Shape{depth, panelWidth},
                          findNextPanel(panelled, columns.start, columnLimit));
      Value panels = b.add(b.mul(b.udiv(columns.start, panelWidth), layers),
                           b.udiv(depths.start, panelDepth));
      forEachBlock(
          b, height, stripRows, rowLimit, [&](Value row, int64_t rows) {
            Value first = b.mul(b.udiv(row, stripRows), stripSteps);
            multiply({row, rows}, columns, depths, panel, [&](Value index) {
              Value step = b.add(first, index);
              prefetcher.fetch(b.add(b.mul(panels, panelSteps), step));
              if (nextPanel)
                nextPanel->fetch(step);
            });
          });
    };
    forEachBlock(b, width, panelWidth, columnLimit,
                 [&](Value column, int64_t columns) {
                   forEachBlock(b, depth, panelDepth, b.i64(depth),
                                [&](Value k, int64_t depths) {
                                  multiplyPanel({k, depths}, {column, columns});
                                });
                 });
    if (packsLhs)
      b.free(lhs);
    if (packsRhs)
      b.free(rhs);
  }

private:
  bool isReady(Value operand) const {
    return !b.fusion.isFused(operand) &&
           getElementTypeOrSelf(operand) == element;
  }

  /// The right operand, if it is a load that is best prefetched one panel
  /// ahead. Its many short rows would crowd each other out of the cache if all
  /// came at once.
  tile::LoadOp claimPanelledLoad() {
    auto load = dot.getRhs().getDefiningOp<tile::LoadOp>();
    if (!load || !b.fusion.isFused(load) || width <= panelWidth ||
        !llvm::is_contained(b.unfetched, load.getOperation()))
      return {};
    llvm::erase(b.unfetched, load.getOperation());
    return load;
  }

  Value findNextPanel(tile::LoadOp load, Value column, Value columnLimit) {
    Value window = findWindow(b, load), next = findNextWindow(b, load);
    Value after = b.add(column, panelWidth);
    Value stride = b.views.at(load.getView()).dims[load.getDims()[1]].stride;
    return b.select(b.slt(after, columnLimit),
                    b.add(window, b.mul(after, stride)), next ? next : window);
  }

  Buffer allocate(int64_t rows, int64_t columns) {
    return b.allocate(RankedTensorType::get({rows, columns}, element), 1);
  }

  void pack(Value operand, Span rows, Span columns, bool isUnsigned,
            const Buffer &buffer) {
    stream(b, {operand},
           {{rows.size, columns.size}, {rows.start, columns.start}}, 1,
           [&](const Position &position, Value vector) {
             b.write(buffer, position, b.widen(vector, element, isUnsigned));
           });
  }

  /// Asks for a part of the accumulator's strip that follows the one at `row`.
  void fetchNextStrip(Value row, Span columns, Value step, int64_t steps) {
    int64_t lines =
        llvm::divideCeilSigned(columns.size * bytes, kCacheLineBytes);
    int64_t parts = steps / stripRows;
    if (parts == 0)
      return;
    parts = llvm::bit_floor<uint64_t>(std::min(parts, lines));
    int64_t share = llvm::divideCeilSigned(lines, parts);
    Value pointer = b.getPointer(
        result,
        {{b.add(b.add(row, stripRows), b.udiv(step, parts)), columns.start}});
    pointer =
        b.advance(pointer, b.mul(b.urem(step, parts), share * kCacheLineBytes));
    for (int64_t line : llvm::seq(share))
      prefetch(b, b.advance(pointer, line * kCacheLineBytes), Cache::L1);
  }

  /// The microkernel. It calls `onStep` in each iteration of its loop.
  void multiply(Span rows, Span columns, Span depths, const Buffer &panel,
                function_ref<void(Value)> onStep) {
    int64_t lanes = b.getLanes(columns.size);
    SmallVector<Position> positions;
    for (int64_t i = 0; i < rows.size; ++i)
      for (int64_t j = 0; j < columns.size; j += lanes)
        positions.push_back(
            {{b.add(rows.start, i), b.add(columns.start, j)}, 1, lanes});
    // A panel's products are summed apart, or a deep product would be one long
    // chain of roundings.
    bool isApart = element.isFloat() && depths.size >= 32;
    auto initial =
        llvm::map_to_vector(positions, [&](const Position &position) {
          if (!isApart)
            return b.evaluate(acc, position);
          return b.splat(b.identity(tile::Combiner::Add, element), lanes);
        });
    Buffer strip = lhs;
    strip.pointer = b.getPointer(lhs, {{rows.start, depths.start}});
    int64_t steps = depths.size / unroll;

    auto step = [&](Value index, ValueRange previous) {
      onStep(index);
      if (rows.size == stripRows && height > 2 * stripRows)
        fetchNextStrip(rows.start, columns, index, steps);
      Buffer left = strip, right = panel;
      left.pointer = b.getPointer(strip, {{b.i64(0), b.mul(index, unroll)}});
      right.pointer = b.getPointer(panel, {{b.mul(index, unroll), b.i64(0)}});
      Emitter::Values sums(previous);
      for (int64_t k : llvm::seq(unroll)) {
        Emitter::Values vectors;
        for (int64_t j = 0; j < columns.size; j += lanes)
          vectors.push_back(b.read(right, {{b.i64(k), b.i64(j)}, 1, lanes}));
        Value *sum = sums.begin();
        for (int64_t i : llvm::seq(rows.size)) {
          Value factor = b.read(left, {{b.i64(i), b.i64(k)}, {}, 1});
          factor = b.splat(b.extract(factor, 0), lanes);
          for (Value vector : vectors) {
            *sum = b.multiplyAdd(factor, vector, *sum);
            ++sum;
          }
        }
      }
      return sums;
    };
    // One product of zeros does all that many would: it makes -0.0 positive.
    Value needed =
        b.add(b.udiv(b.smax(b.sub(zeros, depths.start), 0), unroll), 1);
    Emitter::Values sums =
        b.loop(b.i64(0), b.smin(needed, steps), 1, initial, step);
    for (auto [position, sum] : llvm::zip_equal(positions, sums))
      b.write(result, position,
              isApart ? b.combine(tile::Combiner::Add,
                                  b.evaluate(acc, position), sum)
                      : sum);
  }

  LoopEmitter &b;
  tile::DotOp dot;
  Type element;
  int64_t bytes, height, width, depth;
  int64_t panelWidth, panelDepth, stripRows, unroll, stripSteps;
  /// The tile that the sums start from.
  Value acc;
  /// The depth from which both operands are zero.
  Value zeros;
  Buffer lhs, rhs, result;
};
} // namespace

void heddle::cpu::lowerDot(LoopEmitter &b, tile::DotOp dot) {
  DotLowering(b, dot).lower();
}
