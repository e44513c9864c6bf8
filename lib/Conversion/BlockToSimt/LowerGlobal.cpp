//===- LowerGlobal.cpp - Views read and written by threads ----------------===//

#include "heddle/Conversion/ThreadEmitter.h"

#include "Simt/Simt.h"
#include "heddle/Analysis/Views.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::simt;
using Values = Emitter::Values;

constexpr size_t kMaxHoistedElements = 8;

/// Receives the registers that one access moves, and its place.
using AccessFn = function_ref<void(ArrayRef<size_t>, const Place &)>;

static Value applyMask(ThreadEmitter &b, Value predicate, Value mask,
                       size_t index) {
  return mask ? b.bitAnd(b.getRegisters(mask)[index], predicate) : predicate;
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
    std::pair<Value, Value> place{first, predicate};
    SmallVector<size_t> registers{index};
    if (space.rank() > 0) {
      if (space.coordinate(point, inner) % width != 0)
        continue;
      auto [row, isNew] = known.try_emplace(point & ~space.mask(inner), place);
      for (unsigned dim : llvm::seq(space.rank()))
        if (isNew && dim != inner)
          row->second = step(row->second, point, dim);
      place = step(row->second, point, inner);
      for (unsigned next : llvm::seq(1U, width))
        registers.push_back(
            fragment.find(point | space.point(inner, next)).value_or(index));
    }
    access(registers,
           {window.base, place.first, applyMask(b, place.second, mask, index)});
  }
}

/// Whether each run of `width` along `inner` has one mask, as after a
/// broadcast.
static bool isUniform(const Fragment &fragment, ValueRange mask, unsigned inner,
                      unsigned width) {
  uint32_t within = fragment.layout.space.point(inner, width - 1);
  return llvm::all_of(llvm::enumerate(fragment.points), [&](auto entry) {
    return mask[entry.index()] ==
           mask[fragment.find(entry.value() & ~within).value_or(0)];
  });
}

/// Calls `body` to emit the accesses with the widest vectors that are aligned
/// and that the view's bounds do not cut. Where only the run time can tell, it
/// is called on both sides of a branch.
template <typename Op>
static Values
withWidestVectors(ThreadEmitter &b, Op op, Type type, Value predicate,
                  function_ref<Values(function_ref<void(AccessFn)>)> body) {
  const Fragment &fragment = b.getFragment(type);
  Values offsets = b.getScalars(op.getOffsets());
  WindowValues window = b.getWindow(op, op.getView(), op.getOffsets(),
                                    op.getDims(), fragment.shape);
  WindowFacts facts(op);
  unsigned inner = facts.innerDim.value_or(0);
  auto emit = [&](unsigned width) {
    return body([&](AccessFn access) {
      forEachVector(b, fragment, window, b.bitAnd(window.isInside, predicate),
                    op.getMask(), inner, width, access);
    });
  };
  if (!facts.innerDim)
    return emit(1);
  unsigned width =
      std::gcd(std::min(facts.vector, fragment.layout.runInThread(inner)),
               fragment.shape[inner]);
  while (op.getMask() &&
         !isUniform(fragment, b.getRegisters(op.getMask()), inner, width))
    width /= 2;
  if (width == 1 || (facts.startsAligned && facts.endsAligned))
    return emit(width);
  Value ends =
      b.bitOr(b.bitOr(window.dims[inner].first, window.dims[inner].count),
              b.resize(offsets[op.getDims()[inner]], 32));
  return b.choose(
      b.eq(b.bitAnd(ends, width - 1), 0), [&] { return emit(width); },
      [&] { return emit(1); });
}

template <typename Op>
static Value getFill(ThreadEmitter &b, Op op) {
  return op.getFill() ? b.getScalar(op.getFill())
                      : b.constant(getElementTypeOrSelf(op.getType()), 0);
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
  Value fill = getFill(b, op);
  b.bind(op,
         withWidestVectors(b, op, op.getType(), b.i1(true), [&](auto forEach) {
           Values result(b.getFragment(op.getType()).points.size());
           forEach([&](ArrayRef<size_t> registers, const Place &place) {
             Value vector =
                 b.loadGlobal(place, b.pack(Values(registers.size(), fill)));
             for (auto [index, value] :
                  llvm::zip_equal(registers, b.unpack(vector)))
               result[index] = value;
           });
           return result;
         }));
}

static Value isFirstHolder(ThreadEmitter &b, Value tile) {
  return b.isFirstHolder(b.getFragment(tile.getType()).layout.threads());
}

static void lower(ThreadEmitter &b, tile::StoreOp op) {
  Value tile = op.getValue();
  withWidestVectors(
      b, op, tile.getType(), isFirstHolder(b, tile), [&](auto forEach) {
        forEach([&](ArrayRef<size_t> registers, const Place &place) {
          auto elements = llvm::map_to_vector(registers, [&](size_t index) {
            return b.getRegisters(tile)[index];
          });
          b.storeGlobal(place, b.pack(elements), /*collides=*/false);
        });
        return Values();
      });
}

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

/// Collects what `access` gives for each register and its place.
template <typename Op>
static Values forEachIndex(ThreadEmitter &b, Op op, Type type, Value predicate,
                           function_ref<Value(size_t, const Place &)> access) {
  const Fragment &fragment = b.getFragment(type);
  Value base;
  if (b.usesBuffers(op.getView()) && !isa<tile::AtomicOp>(op))
    base = b.getView(op.getView()).address;
  Values results;
  for (auto [index, point] : llvm::enumerate(fragment.points)) {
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
    results.push_back(access(index, {base, address, inside}));
  }
  return results;
}

static void lower(ThreadEmitter &b, tile::GatherOp op) {
  Value fill = getFill(b, op);
  b.bind(op, forEachIndex(b, op, op.getType(), b.i1(true),
                          [&](size_t, const Place &place) {
                            return b.loadGlobal(place, fill);
                          }));
}

static void lower(ThreadEmitter &b, tile::ScatterOp op) {
  Value tile = op.getValue();
  forEachIndex(b, op, tile.getType(), isFirstHolder(b, tile),
               [&](size_t index, const Place &place) {
                 b.storeGlobal(place, b.getRegisters(tile)[index],
                               /*collides=*/true);
                 return Value();
               });
}

static void lower(ThreadEmitter &b, tile::AtomicOp op) {
  Type element = getElementTypeOrSelf(op.getType());
  auto update = [&](size_t index, const Place &place) {
    auto at = [&](Value tile) {
      return tile ? b.getRegisters(tile)[index] : Value();
    };
    return b.choose(
        place.predicate,
        [&]() -> Values {
          return {AtomicOp::create(b, element, op.getKind(), at(op.getValue()),
                                   place.address, at(op.getExpected()))};
        },
        [&]() -> Values { return {b.constant(element, 0)}; })[0];
  };
  // The barriers beside an ordered atomic extend these fences to the block.
  if (op.isRelease())
    FenceOp::create(b);
  b.bind(op, forEachIndex(b, op, op.getType(), isFirstHolder(b, op), update));
  if (op.isAcquire())
    FenceOp::create(b);
}

void heddle::simt::lowerGlobalAccess(ThreadEmitter &b, Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<tile::LoadOp, tile::StoreOp, tile::GatherOp, tile::ScatterOp,
            tile::AtomicOp>([&](auto op) { lower(b, op); });
}
