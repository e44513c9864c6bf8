//===- LowerAccesses.cpp - Views read and written by the CPU --------------===//

#include "Prefetch.h"

#include "heddle/Analysis/Indices.h"
#include "heddle/Conversion/Atomics.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::cpu;

/// How far a store prefetches.
constexpr int64_t kRowsAhead = 4;

namespace {
/// Where the lanes of a vector lie in memory.
struct Lanes {
  /// One pointer if the lanes are neighbours, otherwise one for each.
  Value pointers;
  Value mask;
  /// If known more cheaply than by testing `mask`: whether all of it is set.
  Value isFull;

  bool areNeighbours() const { return !isa<VectorType>(pointers.getType()); }
};

using Locator = const std::function<Lanes(const Position &)> &;
} // namespace

static Value load(LoopEmitter &b, const Lanes &lanes, Value fill) {
  Type type = fill.getType();
  unsigned alignment = tile::getElementBytes(type);
  if (!lanes.areNeighbours())
    return LLVM::masked_gather::create(b, type, lanes.pointers, lanes.mask,
                                       fill, alignment);
  return b.choose(
      lanes.isFull,
      [&]() -> Emitter::Values {
        return {LLVM::LoadOp::create(b, type, lanes.pointers, alignment)};
      },
      [&]() -> Emitter::Values {
        return {LLVM::MaskedLoadOp::create(b, type, lanes.pointers, lanes.mask,
                                           fill, alignment)};
      })[0];
}

static void store(LoopEmitter &b, const Lanes &lanes, Value vector) {
  unsigned alignment = tile::getElementBytes(vector.getType());
  if (!lanes.areNeighbours()) {
    LLVM::masked_scatter::create(b, vector, lanes.pointers, lanes.mask,
                                 alignment);
    return;
  }
  b.when(
      lanes.isFull,
      [&] { LLVM::StoreOp::create(b, vector, lanes.pointers, alignment); },
      [&] {
        LLVM::MaskedStoreOp::create(b, vector, lanes.pointers, lanes.mask,
                                    alignment);
      });
}

static Lanes applyMask(LoopEmitter &b, Lanes lanes, Value mask,
                       const Position &position) {
  if (mask) {
    lanes.mask = b.bitAnd(lanes.mask, b.evaluate(mask, position));
    lanes.isFull = b.i1(false);
  }
  return lanes;
}

template <typename Op>
static void lowerRead(LoopEmitter &b, Op op, std::optional<unsigned> inner,
                      Value isInterior, Locator locate) {
  Value fill = op.getFill() ? b.scalars.lookup(op.getFill())
                            : b.constant(getElementTypeOrSelf(op.getType()), 0);
  auto read = [&b, fill, locate,
               mask = op.getMask()](const Position &position) {
    Lanes lanes = applyMask(b, locate(position), mask, position);
    return load(b, lanes, b.splat(fill, position.lanes));
  };
  if (!tile::isTile(op))
    return b.scalars.map(op.getResult(), b.extract(read({}), 0));
  b.accesses[op] = {read, inner, isInterior};
  if constexpr (std::is_same_v<Op, tile::LoadOp>)
    b.unfetched.push_back(op);
  if (!b.fusion.isFused(op))
    storeTile(b, op, inner);
}

template <typename Op>
static void lowerWrite(LoopEmitter &b, Op op, std::optional<unsigned> inner,
                       Value isInterior, Locator locate) {
  Shape shape = tile::getShape(op.getValue().getType());
  if (!inner && !shape.empty())
    inner = tile::getLastLongDim(shape);
  auto write = [&](const Position &position, Value vector) {
    store(b, applyMask(b, locate(position), op.getMask(), position), vector);
  };
  // This loop also runs the loads behind a mask or indices.
  for (Value operand : op->getOperands())
    if (tile::isTile(operand) && operand != op.getValue())
      for (Value other : b.getCost({operand}, inner).interiors)
        isInterior = isInterior ? b.bitAnd(isInterior, other) : other;
  stream(b, {op.getValue()}, {shape}, inner, write, isInterior);
}

template <typename Op>
static void lowerWindow(LoopEmitter &b, Op op, Shape shape,
                        void (*lower)(LoopEmitter &, Op,
                                      std::optional<unsigned>, Value,
                                      Locator)) {
  WindowValues window = b.getWindow(op, shape);
  std::optional<unsigned> inner = WindowFacts(op).innerDim;
  if (inner && shape[*inner] == 1)
    inner.reset();
  Value origin = b.toPointer(window.address);

  // The processor's own prefetcher is slow to notice that a store has moved on
  // to another short row.
  Value ahead;
  if (std::is_same_v<Op, tile::StoreOp> && inner && shape.size() == 2 &&
      shape[1 - *inner] >= 4 * kRowsAhead)
    ahead = b.mul(window.dims[1 - *inner].stride, kRowsAhead);
  WindowValues whole = window;
  whole.isInside = b.i1(true);
  for (auto [dim, extent] : llvm::zip_equal(whole.dims, shape))
    dim = {dim.stride, b.i32(0), b.i32(extent)};

  lower(b, op, inner, window.isInterior(b, shape),
        [&b, ahead, cut = window, whole, shape, inner,
         origin](const Position &position) {
          const WindowValues &window = b.isInterior ? whole : cut;
          bool areNeighbours = position.lanes == 1 || position.axis == inner;
          Value pointer = origin;
          Value rowInside = window.isInside;
          Value mask = b.splat(b.i1(true), position.lanes);
          Value isFull = b.i1(true);
          for (auto [index, dim] : llvm::enumerate(window.dims)) {
            if (index != position.axis || areNeighbours)
              pointer =
                  b.advance(pointer, b.mul(position.index[index], dim.stride));
            if (b.isInterior &&
                (index != position.axis || shape[index] % position.lanes == 0))
              continue;
            Value distance =
                b.sub(b.resize(position.index[index], 32), dim.first);
            if (index != position.axis) {
              rowInside = b.bitAnd(b.ult(distance, dim.count), rowInside);
              continue;
            }
            mask = b.ult(b.sub(b.resize(b.getCoordinates(position, index), 32),
                               b.splat(dim.first, position.lanes)),
                         b.splat(dim.count, position.lanes));
            isFull = b.ult(distance,
                           b.smax(b.sub(dim.count, position.lanes - 1), 0));
          }
          if (ahead && areNeighbours)
            prefetch(b, b.advance(pointer, ahead), Cache::L2);
          if (!areNeighbours && position.axis)
            pointer = b.advance(
                pointer, b.mul(b.getCoordinates(position, *position.axis),
                               b.splat(window.dims[*position.axis].stride,
                                       position.lanes)));
          return Lanes{pointer,
                       b.bitAnd(mask, b.splat(rowInside, position.lanes)),
                       b.bitAnd(rowInside, isFull)};
        });
}

template <typename Op>
static Lanes locateIndices(LoopEmitter &b, Op op, Shape shape,
                           const Position &position) {
  auto indices = llvm::map_to_vector(op.getIndices(), [&](Value index) {
    return b.evaluate(index, position);
  });
  auto [addresses, inside] =
      b.views.at(op.getView()).locate(b, indices, [&](Value scalar) {
        return b.splat(scalar, position.lanes);
      });
  return {b.toPointer(addresses),
          b.bitAnd(inside, b.getLiveLanes(position, shape)),
          {}};
}

/// The same, where the indices name neighbours along the position's axis.
template <typename Op>
static Lanes locateRow(LoopEmitter &b, Op op, Shape shape,
                       const Position &position) {
  const ViewValues &view = b.views.at(op.getView());
  int unit = getFacts(op.getView()).getUnitDim();
  Position first{position.index, std::nullopt, 1};
  auto indices = llvm::map_to_vector(op.getIndices(), [&](Value index) {
    return b.extract(b.evaluate(index, first), 0);
  });
  auto [address, startsInside] = view.locate(b, indices, std::identity());
  indices[unit] = b.add(indices[unit], position.lanes - 1);
  Value isFull =
      b.bitAnd(startsInside, view.locate(b, indices, std::identity()).second);
  if (int64_t extent = shape[*position.axis]; extent % position.lanes != 0)
    isFull = b.bitAnd(isFull, b.slt(position.index[*position.axis],
                                    extent - position.lanes + 1));
  return {b.toPointer(address), locateIndices(b, op, shape, position).mask,
          isFull};
}

template <typename Op>
static void lowerIndexed(LoopEmitter &b, Op op, Shape shape,
                         void (*lower)(LoopEmitter &, Op,
                                       std::optional<unsigned>, Value,
                                       Locator)) {
  std::optional<unsigned> inner =
      getRowFacts(op.getView(), op.getIndices()).innerDim;
  lower(b, op, inner, {}, [&b, op, shape, inner](const Position &position) {
    return inner && position.axis == inner
               ? locateRow(b, op, shape, position)
               : locateIndices(b, op, shape, position);
  });
}

static void lowerAtomic(LoopEmitter &b, tile::AtomicOp op) {
  Shape shape = tile::getShape(op.getType());
  auto update = [&](const Position &position) {
    auto element = [&](Value value) {
      return value ? b.extract(b.evaluate(value, position), 0) : Value();
    };
    Lanes lane = applyMask(b, locateIndices(b, op, shape, position),
                           op.getMask(), position);
    return b.choose(
        b.extract(lane.mask, 0),
        [&]() -> Emitter::Values {
          return {emitAtomic(b, op.getKind(), b.extract(lane.pointers, 0),
                             element(op.getValue()), element(op.getExpected()),
                             op.getOrder() == tile::MemoryOrder::Relaxed
                                 ? LLVM::AtomicOrdering::monotonic
                                 : LLVM::AtomicOrdering::acq_rel)};
        },
        [&]() -> Emitter::Values {
          return {b.constant(getElementTypeOrSelf(op.getType()), 0)};
        })[0];
  };
  if (shape.empty())
    return b.scalars.map(op.getResult(), update({}));
  Buffer buffer = b.getResultBuffer(op.getResult());
  b.forEach(shape, std::nullopt, [&](const Position &position) {
    b.write(buffer, position, b.splat(update(position), 1));
  });
}

void heddle::cpu::lowerAccess(LoopEmitter &b, Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case([&](tile::LoadOp op) {
        lowerWindow(b, op, tile::getShape(op.getType()), lowerRead);
      })
      .Case([&](tile::StoreOp op) {
        llvm::erase(b.unfetched, op);
        lowerWindow(b, op, tile::getShape(op.getValue().getType()), lowerWrite);
      })
      .Case([&](tile::GatherOp op) {
        lowerIndexed(b, op, tile::getShape(op.getType()), lowerRead);
      })
      .Case([&](tile::ScatterOp op) {
        lowerIndexed(b, op, tile::getShape(op.getValue().getType()),
                     lowerWrite);
      })
      .Case([&](tile::AtomicOp op) { lowerAtomic(b, op); });
}
