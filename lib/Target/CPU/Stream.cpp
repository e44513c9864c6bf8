//===- Stream.cpp - The loop that moves a tile ----------------------------===//

#include "Prefetch.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::cpu;

constexpr int64_t kUnroll = 4;
/// A shorter loop gains too little from a second version.
constexpr int64_t kMinSpecializedVectors = 4;

/// Transposes a square of vectors. Each round swaps one bit of the row with one
/// of the lane, by shuffles that x86 does in one instruction without a table.
static void transpose(LoopEmitter &b, MutableArrayRef<Value> rows) {
  auto lanes = static_cast<int32_t>(rows.size());
  // Shuffles are cheapest within 16 bytes, or between whole groups of 16 bytes.
  int32_t group =
      std::min<int32_t>(lanes, 16 / tile::getElementBytes(rows[0].getType()));
  auto round = [&](int32_t bit, auto pick) {
    for (int32_t row = 0; row < lanes; ++row) {
      if (row & bit)
        continue;
      Value low = rows[row], high = rows[row | bit];
      for (int32_t half : {0, 1})
        rows[row | half * bit] = LLVM::ShuffleVectorOp::create(
            b, low, high,
            llvm::map_to_vector(llvm::seq(lanes), [&](int32_t lane) {
              return pick(lane, half);
            }));
    }
  };
  for (int32_t bit = group / 2; bit > 0; bit /= 2)
    round(bit, [&](int32_t lane, int32_t half) {
      return lane % 2 * lanes + lane / group * group + half * group / 2 +
             lane % group / 2;
    });
  for (int32_t bit = group; bit < lanes; bit *= 2)
    round(bit, [&](int32_t lane, int32_t half) {
      return (lane / group * 2 + half) * group + lane % group;
    });
}

/// Reads squares with vectors along `from`, and hands them on along `to`.
static void streamSquares(LoopEmitter &b, Shape shape, Type element,
                          unsigned from, unsigned to, bool unrolls,
                          function_ref<Value(const Position &)> read,
                          function_ref<void(const Position &, Value)> sink) {
  int64_t lanes = b.lanes;
  SmallVector<int64_t> squares(shape);
  squares[to] = llvm::divideCeilSigned(shape[to], lanes);
  Buffer staging = b.allocate(RankedTensorType::get({lanes, lanes}, element));
  auto staged = [&](Value row) { return Position{{row, b.i64(0)}, 1, lanes}; };

  b.forEach(squares, from, [&](Position corner) {
    corner.index[to] = b.mul(corner.index[to], lanes);
    auto at = [&](unsigned along, unsigned across, Value row) {
      Position position{corner.index, along, lanes};
      position.index[across] = b.add(corner.index[across], row);
      return position;
    };
    // Rows that are not unrolled go through memory.
    auto forEachRow = [&](unsigned dim, function_ref<void(Value)> body) {
      b.loop(b.i64(0),
             b.smin(b.sub(b.i64(shape[dim]), corner.index[dim]), lanes), 1,
             body);
    };
    bool readsWhole = unrolls && shape[to] % lanes == 0;
    bool sinksWhole = unrolls && shape[from] % lanes == 0;
    if (!readsWhole)
      forEachRow(to, [&](Value row) {
        b.write(staging, staged(row), read(at(from, to, row)));
      });
    auto rows = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t row) {
      return readsWhole ? read(at(from, to, b.i64(row)))
                        : b.read(staging, staged(b.i64(row)));
    });
    transpose(b, rows);
    for (auto [row, vector] : llvm::enumerate(rows)) {
      Value index = b.i64(static_cast<int64_t>(row));
      sinksWhole ? sink(at(to, from, index), vector)
                 : b.write(staging, staged(index), vector);
    }
    if (!sinksWhole)
      forEachRow(from, [&](Value row) {
        sink(at(to, from, row), b.read(staging, staged(row)));
      });
  });
  b.free(staging);
}

void heddle::cpu::stream(LoopEmitter &b, Source source, Box box,
                         std::optional<unsigned> axis,
                         function_ref<void(const Position &, Value)> sink,
                         Value isSinkInterior) {
  Shape shape = box.shape;
  auto read = [&](Position position) {
    for (auto [index, start] : llvm::zip(position.index, box.origin))
      index = b.add(index, start);
    return b.evaluate(source, position);
  };
  if (!axis)
    return b.forEach(shape, axis, [&](const Position &position) {
      sink(position, read(position));
    });

  Cost cost = b.getCost(source, axis);
  unsigned from = *axis;
  for (unsigned dim : llvm::seq(shape.size())) {
    if (cost.gathers == 0 ||
        b.getLanes(std::min(shape[dim], shape[*axis])) < b.lanes)
      continue;
    if (Cost other = b.getCost(source, dim); other.gathers < cost.gathers)
      cost = other, from = dim;
  }

  int64_t vectors = countVectors(b, shape, *axis);
  std::optional<Prefetcher> prefetcher;
  if (!cost.isLight() && from == axis && box.origin.empty())
    prefetcher.emplace(b, vectors);
  auto build = [&] {
    bool unrolls = b.isInterior && cost.isLight() && cost.gathers == 0;
    if (from != axis)
      return streamSquares(b, shape, getElementTypeOrSelf(source.tile), from,
                           *axis, unrolls, read, sink);
    b.forEach(
        shape, axis,
        [&](const Position &position) {
          if (prefetcher)
            prefetcher->fetch(position, shape);
          sink(position, read(position));
        },
        unrolls && cost.ops <= 2 ? kUnroll : 1);
  };
  if (isSinkInterior)
    cost.interiors.push_back(isSinkInterior);
  if (vectors < kMinSpecializedVectors)
    return build();
  b.specialize(cost.interiors, build);
}

void heddle::cpu::copy(LoopEmitter &b, Source source, const Buffer &buffer) {
  stream(b, source, {buffer.type.getShape()}, buffer.inner,
         [&](const Position &position, Value vector) {
           b.write(buffer, position, vector);
         });
}

void heddle::cpu::storeTile(LoopEmitter &b, Value tile,
                            std::optional<unsigned> inner) {
  Buffer buffer = b.getResultBuffer(tile, inner);
  Source source{tile, /*isDefinition=*/true};
  // A reduction along the rows can be had on the way.
  for (Operation *user : tile.getUsers()) {
    auto reduce = dyn_cast<tile::ReduceOp>(user);
    if (reduce && user->getBlock() == tile.getParentBlock() &&
        reduce.getAxis() == buffer.inner &&
        buffer.inner == tile::getLastLongDim(buffer.type.getShape()) &&
        b.getCost(source, buffer.inner).gathers == 0) {
      b.done.insert(reduce);
      return lowerReduce(b, reduce, /*storesSource=*/true);
    }
  }
  copy(b, source, buffer);
}
