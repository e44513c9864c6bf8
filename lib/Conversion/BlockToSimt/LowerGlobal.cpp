//===- LowerGlobal.cpp - Views read and written by threads ----------------===//

#include "heddle/Conversion/ThreadEmitter.h"

#include "Simt/Simt.h"
#include "heddle/Analysis/Indices.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::simt;
using Values = Emitter::Values;

constexpr size_t kMaxHoistedElements = 8;

/// Receives the registers that one access moves, and its place.
using AccessFn = function_ref<void(ArrayRef<size_t>, const Place &)>;

/// Emits a thread's accesses, given a function that goes through them all.
using Body = function_ref<Values(function_ref<void(AccessFn)>)>;

static Value applyMask(ThreadEmitter &b, Value predicate, Value mask,
                       size_t index) {
  return mask ? b.bitAnd(b.getRegisters(mask)[index], predicate) : predicate;
}

//===----------------------------------------------------------------------===//
// Vectors
//===----------------------------------------------------------------------===//

/// The registers of the vector that starts at register `index`. There are none
/// if no vector starts there.
static SmallVector<size_t> getVector(const Fragment &fragment, size_t index,
                                     unsigned inner, unsigned width) {
  uint32_t point = fragment.points[index];
  if (width > 1 && fragment.coordinate(point, inner) % width != 0)
    return {};
  SmallVector<size_t> registers{index};
  for (unsigned next : llvm::seq(1U, width))
    registers.push_back(
        fragment.find(point | fragment.layout.space.point(inner, next))
            .value_or(index));
  return registers;
}

/// Whether each run of `width` along `inner` has one mask, as after a
/// broadcast.
static bool sharesMasks(const Fragment &fragment, ValueRange mask,
                        unsigned inner, unsigned width) {
  uint32_t within = fragment.layout.space.point(inner, width - 1);
  return llvm::all_of(llvm::enumerate(fragment.points), [&](auto entry) {
    return mask[entry.index()] ==
           mask[fragment.find(entry.value() & ~within).value_or(0)];
  });
}

/// Calls `emit` with the widest vectors that are aligned and that the view's
/// bounds do not cut. Where only the run time can tell, it is called on both
/// sides of a branch: `getEnds` then ors all that the width must divide.
static Values withWidestVectors(ThreadEmitter &b, const Fragment &fragment,
                                const WindowFacts &facts, Value mask,
                                function_ref<Value()> getEnds,
                                function_ref<Values(unsigned)> emit) {
  if (!facts.innerDim)
    return emit(1);
  unsigned inner = *facts.innerDim;
  unsigned width =
      std::gcd(std::min(facts.vector, fragment.layout.runInThread(inner)),
               fragment.shape[inner]);
  while (mask && !sharesMasks(fragment, b.getRegisters(mask), inner, width))
    width /= 2;
  if (width == 1 || (facts.startsAligned && facts.endsAligned))
    return emit(width);
  return b.choose(
      b.eq(b.bitAnd(getEnds(), width - 1), 0), [&] { return emit(width); },
      [&] { return emit(1); });
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

/// Covers a thread's share of a window with vectors of `width` along `inner`.
static void forEachVector(ThreadEmitter &b, const Fragment &fragment,
                          const WindowValues &window, Value predicate,
                          Value mask, unsigned inner, unsigned width,
                          AccessFn access) {
  const layout::Space &space = fragment.layout.space;
  Value first = window.address;
  Values distances;
  for (auto [index, dim] : llvm::enumerate(window.dims)) {
    Value coordinate = b.getThreadCoordinate(fragment, index);
    first = b.add(first, window.getDistance(b, index, coordinate));
    distances.push_back(b.sub(coordinate, dim.first));
  }
  // Each row's address and predicate, and each bound, is computed once.
  DenseMap<uint32_t, std::pair<Value, Value>> known;
  DenseMap<std::pair<unsigned, uint32_t>, Value> inside;
  auto step = [&](std::pair<Value, Value> from, uint32_t point, unsigned dim) {
    uint32_t coordinate = space.coordinate(point, dim);
    Value &isInside = inside[{dim, coordinate}];
    if (!isInside)
      isInside =
          b.ult(b.add(distances[dim], coordinate), window.dims[dim].count);
    return std::pair(
        b.add(from.first, b.mul(window.dims[dim].stride, coordinate)),
        b.bitAnd(isInside, from.second));
  };
  for (auto [index, point] : llvm::enumerate(fragment.points)) {
    SmallVector<size_t> registers = getVector(fragment, index, inner, width);
    if (registers.empty())
      continue;
    std::pair<Value, Value> place{first, predicate};
    if (space.rank() > 0) {
      auto [row, isNew] = known.try_emplace(point & ~space.mask(inner), place);
      for (unsigned dim : llvm::seq(space.rank()))
        if (isNew && dim != inner)
          row->second = step(row->second, point, dim);
      place = step(row->second, point, inner);
    }
    access(registers,
           {window.base, place.first, applyMask(b, place.second, mask, index)});
  }
}

template <typename Op>
static Values accessWindow(ThreadEmitter &b, Op op, Type type, Value predicate,
                           Body body) {
  const Fragment &fragment = b.getFragment(type);
  WindowValues window = b.getWindow(op, op.getView(), op.getOffsets(),
                                    op.getDims(), fragment.shape);
  WindowFacts facts(op);
  unsigned inner = facts.innerDim.value_or(0);
  auto getEnds = [&] {
    Value bounds = b.bitOr(window.dims[inner].first, window.dims[inner].count);
    return b.bitOr(
        bounds,
        b.resize(b.getScalar(op.getOffsets()[op.getDims()[inner]]), 32));
  };
  return withWidestVectors(
      b, fragment, facts, op.getMask(), getEnds, [&](unsigned width) {
        return body([&](AccessFn access) {
          forEachVector(b, fragment, window,
                        b.bitAnd(window.isInside, predicate), op.getMask(),
                        inner, width, access);
        });
      });
}

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

/// Covers a thread's share of the elements that indices name with vectors of
/// `width` along `inner`.
template <typename Op>
static void forEachIndex(ThreadEmitter &b, Op op, const Fragment &fragment,
                         Value predicate, unsigned inner, unsigned width,
                         AccessFn access) {
  Value base;
  if (b.usesBuffers(op.getView()) && !isa<tile::AtomicOp>(op))
    base = b.getView(op.getView()).address;
  for (auto [index, point] : llvm::enumerate(fragment.points)) {
    SmallVector<size_t> registers = getVector(fragment, index, inner, width);
    if (registers.empty())
      continue;
    Values indices;
    for (Value tile : op.getIndices())
      indices.push_back(b.getRegisters(tile)[index]);
    auto [address, inside] =
        b.getView(op.getView()).locate(b, indices, std::identity());
    for (unsigned dim : llvm::seq(fragment.shape.size()))
      inside = b.bitAnd(inside, b.isInside(fragment, point, dim));
    inside = applyMask(b, b.bitAnd(inside, predicate), op.getMask(), index);
    if (base)
      address = b.resize(b.sub(address, base), 32);
    access(registers, {base, address, inside});
  }
}

/// Rows may start anywhere, so here each thread takes its own branch.
template <typename Op>
static Values accessRows(ThreadEmitter &b, Op op, Type type, Value predicate,
                         Body body) {
  const Fragment &fragment = b.getFragment(type);
  WindowFacts facts = getRowFacts(op.getView(), op.getIndices());
  unsigned inner = facts.innerDim.value_or(0);
  auto getEnds = [&] {
    int unit = getFacts(op.getView()).getUnitDim();
    const ViewValues::Dim &bounds = b.getView(op.getView()).dims[unit];
    Value ends = b.resize(b.bitOr(bounds.lower, bounds.upper), 32);
    for (auto [point, index] : llvm::zip_equal(
             fragment.points, b.getRegisters(op.getIndices()[unit])))
      if (!facts.startsAligned && fragment.coordinate(point, inner) == 0)
        ends = b.bitOr(ends, b.resize(index, 32));
    return ends;
  };
  return withWidestVectors(
      b, fragment, facts, op.getMask(), getEnds, [&](unsigned width) {
        return body([&](AccessFn access) {
          forEachIndex(b, op, fragment, predicate, inner, width, access);
        });
      });
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// The body of a load or a gather.
template <typename Op>
static auto reading(ThreadEmitter &b, Op op) {
  Value fill = op.getFill() ? b.getScalar(op.getFill())
                            : b.constant(getElementTypeOrSelf(op.getType()), 0);
  return [&b, fill, type = op.getType()](function_ref<void(AccessFn)> forEach) {
    Values result(b.getFragment(type).points.size());
    forEach([&](ArrayRef<size_t> registers, const Place &place) {
      Value vector =
          b.loadGlobal(place, b.pack(Values(registers.size(), fill)));
      for (auto [index, value] : llvm::zip_equal(registers, b.unpack(vector)))
        result[index] = value;
    });
    return result;
  };
}

/// The body of a store or a scatter.
static auto writing(ThreadEmitter &b, Value tile, bool collides) {
  return [&b, tile, collides](function_ref<void(AccessFn)> forEach) {
    forEach([&](ArrayRef<size_t> registers, const Place &place) {
      auto elements = llvm::map_to_vector(
          registers, [&](size_t index) { return b.getRegisters(tile)[index]; });
      b.storeGlobal(place, b.pack(elements), collides);
    });
    return Values();
  };
}

/// Moves the arithmetic after `start` out of its loop, if it is the same in
/// each iteration.
static void hoistInvariants(Operation *start) {
  auto loop = dyn_cast_if_present<scf::ForOp>(start->getParentOp());
  if (!loop)
    return;
  auto isOutside = [&](Value value) {
    return value.getParentBlock() != loop.getBody();
  };
  for (Operation &op : llvm::make_early_inc_range(
           llvm::make_range(start->getIterator(), loop.getBody()->end())))
    if (isa<arith::ArithDialect>(op.getDialect()) && isPure(&op) &&
        llvm::all_of(op.getOperands(), [&](Value operand) {
          return isOutside(operand) || matchPattern(operand, m_Constant());
        })) {
      for (Value operand : op.getOperands())
        if (!isOutside(operand))
          operand.getDefiningOp()->moveBefore(loop);
      op.moveBefore(loop);
    }
}

static void lower(ThreadEmitter &b, tile::LoadOp op) {
  // A thread's few scales would cost more in addresses and bounds than in use.
  // For other loads, the registers that this takes are worth more.
  Operation *start = b.i32(0).getDefiningOp();
  llvm::scope_exit hoist([&] {
    if (op.getDims().size() == 2 &&
        b.getFragment(op.getType()).points.size() <= kMaxHoistedElements)
      hoistInvariants(start);
  });
  auto body = reading(b, op);
  b.bind(op, accessWindow(b, op, op.getType(), b.i1(true), body));
}

static void lower(ThreadEmitter &b, tile::GatherOp op) {
  auto body = reading(b, op);
  b.bind(op, accessRows(b, op, op.getType(), b.i1(true), body));
}

static Value isFirstHolder(ThreadEmitter &b, Value tile) {
  return b.isFirstHolder(b.getFragment(tile.getType()).layout.threads());
}

static void lower(ThreadEmitter &b, tile::StoreOp op) {
  Value tile = op.getValue();
  accessWindow(b, op, tile.getType(), isFirstHolder(b, tile),
               writing(b, tile, /*collides=*/false));
}

static void lower(ThreadEmitter &b, tile::ScatterOp op) {
  Value tile = op.getValue();
  accessRows(b, op, tile.getType(), isFirstHolder(b, tile),
             writing(b, tile, /*collides=*/true));
}

static void lower(ThreadEmitter &b, tile::AtomicOp op) {
  Type element = getElementTypeOrSelf(op.getType());
  Values results;
  auto update = [&](ArrayRef<size_t> registers, const Place &place) {
    auto at = [&](Value tile) {
      return tile ? b.getRegisters(tile)[registers.front()] : Value();
    };
    results.push_back(b.choose(
        place.predicate,
        [&]() -> Values {
          return {AtomicOp::create(b, element, op.getKind(), at(op.getValue()),
                                   place.address, at(op.getExpected()))};
        },
        [&]() -> Values { return {b.constant(element, 0)}; })[0]);
  };
  // The barriers beside an ordered atomic extend these fences to the block.
  if (op.isRelease())
    FenceOp::create(b);
  forEachIndex(b, op, b.getFragment(op.getType()), isFirstHolder(b, op), 0, 1,
               update);
  b.bind(op, results);
  if (op.isAcquire())
    FenceOp::create(b);
}

void heddle::simt::lowerGlobalAccess(ThreadEmitter &b, Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<tile::LoadOp, tile::StoreOp, tile::GatherOp, tile::ScatterOp,
            tile::AtomicOp>([&](auto op) { lower(b, op); });
}
