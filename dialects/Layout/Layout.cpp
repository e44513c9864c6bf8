//===- Layout.cpp - Where the elements of a tile live ---------------------===//

#include "Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace heddle::layout {

/// Shared memory serves one line a cycle, and an access moves one vector.
constexpr unsigned kLineBytes = 128;
constexpr unsigned kVectorBytes = 16;

/// Each set bit of `mask`, lowest first.
static SmallVector<uint32_t, 8> bitsOf(uint32_t mask) {
  SmallVector<uint32_t, 8> bits;
  for (; mask; mask &= mask - 1)
    bits.push_back(mask & -mask);
  return bits;
}

/// The dimensions of `shape` whose extent is not 1.
static SmallVector<int> longDims(Shape shape) {
  SmallVector<int> dims;
  for (auto [dim, extent] : enumerate(shape))
    if (extent != 1)
      dims.push_back(static_cast<int>(dim));
  return dims;
}

bool differOnlyInUnitDims(Shape from, Shape to) {
  auto isLong = [](int64_t extent) { return extent != 1; };
  return equal(make_filter_range(from, isLong), make_filter_range(to, isLong));
}

bool isRegularReshape(Shape from, Shape to) {
  auto padsOnlyTheEnd = [](Shape shape) {
    Shape rest = shape.drop_while([](int64_t extent) { return extent == 1; });
    return rest.empty() || all_of(rest.drop_front(), isPowerOf2_64);
  };
  return differOnlyInUnitDims(from, to) ||
         (padsOnlyTheEnd(from) && padsOnlyTheEnd(to));
}

//===----------------------------------------------------------------------===//
// Space
//===----------------------------------------------------------------------===//

Space Space::around(Shape shape) {
  Space space;
  for (int64_t extent : shape)
    space.bits.push_back(Log2_64_Ceil(extent));
  return space;
}

unsigned Space::totalBits() const { return sum_of(bits); }

uint32_t Space::point(unsigned dim, uint32_t coordinate) const {
  return (coordinate & (extent(dim) - 1)) << sum_of(drop_begin(bits, dim + 1));
}

uint32_t Space::point(ArrayRef<int32_t> coordinates) const {
  uint32_t packed = 0;
  for (auto [dim, coordinate] : enumerate(coordinates))
    packed |= point(dim, coordinate);
  return packed;
}

uint32_t Space::coordinate(uint32_t point, unsigned dim) const {
  return point >> sum_of(drop_begin(bits, dim + 1)) & (extent(dim) - 1);
}

bool Space::isInside(uint32_t point, Shape shape) const {
  return all_of(seq(rank()), [&](unsigned dim) {
    return coordinate(point, dim) < shape[dim];
  });
}

BitMatrix Space::onto(unsigned dim) const {
  return into(Space{{bits[dim]}}, {static_cast<int>(dim)});
}

BitMatrix Space::into(const Space &target, ArrayRef<int> dims) const {
  BitMatrix map;
  for (unsigned bit : seq(totalBits())) {
    uint32_t image = 0;
    for (auto [to, from] : enumerate(dims))
      if (from >= 0)
        image |= target.point(to, coordinate(1U << bit, from));
    map.columns.push_back(image);
  }
  return map;
}

BitMatrix Space::into(const Space &target) const {
  return into(target, to_vector(seq(static_cast<int>(rank()))));
}

//===----------------------------------------------------------------------===//
// Distributed layouts
//===----------------------------------------------------------------------===//

Layout Layout::distributed(Space space, BitMatrix lanes, BitMatrix warps) {
  uint32_t left = maskTrailingOnes<uint32_t>(space.totalBits()) &
                  ~lanes.join(warps).usedOutputs();
  return {
      std::move(space), {bitsOf(left)}, std::move(lanes), std::move(warps), {}};
}

/// `layout` with its points moved by `map` into `space`.
static Layout moved(const Layout &layout, const Space &space,
                    const BitMatrix &map) {
  return Layout::distributed(space, map.after(layout.lanes),
                             map.after(layout.warps));
}

Layout Layout::blocked(Shape shape, unsigned inner, unsigned vector,
                       unsigned lanes, unsigned warps, unsigned innerLanes) {
  Space space = Space::around(shape);
  // Wide vectors must not leave threads idle.
  unsigned perThread = (uint64_t{1} << space.totalBits()) / (lanes * warps);
  vector = std::max(1U, std::min(vector, perThread));
  uint32_t innerLeft = space.mask(inner) & ~space.point(inner, vector - 1);
  uint32_t outerLeft =
      maskTrailingOnes<uint32_t>(space.totalBits()) & ~space.mask(inner);
  auto take = [](uint32_t &preferred, uint32_t &other) {
    uint32_t &left = preferred ? preferred : other;
    uint32_t bit = left & -left;
    left ^= bit;
    return bit;
  };
  BitMatrix laneMap;
  BitMatrix warpMap;
  for (unsigned count = 1; count < lanes; count *= 2)
    laneMap.columns.push_back(count < innerLanes ? take(innerLeft, outerLeft)
                                                 : take(outerLeft, innerLeft));
  // Warps prefer rows of their own, so that a row reduces inside one warp.
  for (unsigned count = 1; count < warps; count *= 2)
    warpMap.columns.push_back(take(outerLeft, innerLeft));
  return distributed(space, laneMap, warpMap);
}

SmallVector<uint32_t> Layout::liveRegisters(Shape shape) const {
  SmallVector<uint32_t> points{0};
  for (uint32_t column : registers.columns)
    for (size_t index : seq(points.size()))
      if (space.isInside(points[index] | column, shape))
        points.push_back(points[index] | column);
  return points;
}

unsigned Layout::runInThread(unsigned dim) const {
  return 1U << countr_one(space.coordinate(registers.usedOutputs(), dim));
}

unsigned Layout::runInWarp(unsigned dim) const {
  uint32_t held = space.point(dim, runInThread(dim) - 1) | lanes.usedOutputs();
  return 1U << countr_one(space.coordinate(held, dim));
}

Layout Layout::embed(const Space &target) const {
  return moved(*this, target, space.into(target));
}

Layout Layout::project(unsigned dim) const {
  Space target = space;
  target.bits[dim] = 0;
  return embed(target);
}

bool Layout::shufflesInto(const Layout &target) const {
  BitMatrix toHere = target.space.into(space);
  return toHere.after(target.warps) == warps &&
         !(toHere.after(target.lanes).usedOutputs() & ~lanes.usedOutputs());
}

Layout Layout::transpose(ArrayRef<int> permutation) const {
  Space target;
  for (int dim : permutation)
    target.bits.push_back(space.bits[dim]);
  BitMatrix map = space.into(target, permutation);
  if (isShared())
    return {target, {}, {}, {}, map.after(offsets)};
  return moved(*this, target, map);
}

Layout Layout::reshape(Shape from, Shape to) const {
  Space target = Space::around(to);
  if (!differOnlyInUnitDims(from, to))
    return moved(*this, target, space.into(Space::around(from)));
  SmallVector<int> dims(to.size(), -1);
  for (auto [toDim, fromDim] : zip_equal(longDims(to), longDims(from))) {
    dims[toDim] = fromDim;
    target.bits[toDim] = space.bits[fromDim];
  }
  return moved(*this, target, space.into(target, dims));
}

//===----------------------------------------------------------------------===//
// Shared layouts
//===----------------------------------------------------------------------===//

Layout Layout::rowMajor(Space space) {
  BitMatrix offsets = BitMatrix::identity(space.totalBits());
  return {std::move(space), {}, {}, {}, offsets};
}

/// Maps offsets to the points of a matrix in panels that are not swizzled.
static BitMatrix getPanelOffsets(const Space &space, unsigned inner,
                                 unsigned width) {
  uint32_t inPanel = space.point(inner, width - 1);
  return BitMatrix{bitsOf(inPanel)}
      .join({bitsOf(space.mask(1 - inner))})
      .join({bitsOf(space.mask(inner) & ~inPanel)});
}

Layout Layout::swizzled(Space space, unsigned inner, unsigned width,
                        unsigned elementBytes) {
  BitMatrix offsets = getPanelOffsets(space, inner, width);
  unsigned line = Log2_32(kLineBytes / elementBytes);
  for (unsigned run = Log2_32(kVectorBytes / elementBytes);
       run < Log2_32(width) && line < offsets.size(); ++run, ++line)
    offsets.columns[line] ^= offsets.columns[run];
  return {std::move(space), {}, {}, {}, offsets};
}

Layout Layout::swizzled(Space space, unsigned inner, unsigned width,
                        unsigned elementBytes, ArrayRef<Phase> phases) {
  BitMatrix offsets = getPanelOffsets(space, inner, width);
  BitMatrix toOffset = offsets.transpose(space.totalBits());
  unsigned vector = kVectorBytes / elementBytes;
  // Each bit of a row's number moves the row by some vectors. Twice is once.
  BitMatrix moves = BitMatrix::identity(offsets.size());
  auto countBanks = [&] {
    return map_to_vector(phases, [&](const Phase &phase) {
      BitMatrix banks = moves.after(toOffset.after(phase.points));
      for (uint32_t &offset : banks.columns)
        offset = offset % (phase.lineBytes / elementBytes) / vector;
      return banks.rank();
    });
  };
  for (SmallVector<unsigned> before, best = countBanks(); before != best;) {
    before = best;
    for (uint32_t &move : MutableArrayRef(moves.columns)
                              .slice(Log2_32(width), space.bits[1 - inner])) {
      for (uint32_t step = vector; step < width; step += vector) {
        move ^= step;
        if (SmallVector<unsigned> banks = countBanks(); best < banks)
          best = banks;
        else
          move ^= step;
      }
    }
  }
  return {std::move(space), {}, {}, {}, offsets.after(moves)};
}

Layout Layout::between(const Layout &writer, const Layout &reader,
                       const Space &space, unsigned elementBytes) {
  Layout write = writer.embed(space);
  Layout read = reader.embed(space);
  BitMatrix offsets{
      bitsOf(write.registers.usedOutputs() & read.registers.usedOutputs())};
  offsets.columns.truncate(
      std::min(offsets.size(), Log2_32(kVectorBytes / elementBytes)));
  uint32_t left =
      maskTrailingOnes<uint32_t>(space.totalBits()) & ~offsets.usedOutputs();
  auto append = [&](uint32_t bit, uint32_t partner = 0) {
    offsets.columns.push_back(bit ^ partner);
    left &= ~bit;
  };

  // The lanes that are served together must differ within a line. The writer's
  // simply make up the line. Each of the reader's that is not among them gets a
  // line of its own, in which it trades places with one of the writer's.
  unsigned lineBits = Log2_32(kLineBytes / elementBytes);
  auto servedTogether = [&, count = lineBits -
                                    offsets.size()](const Layout &layout) {
    return BitMatrix{
        to_vector<8>(ArrayRef(layout.lanes.columns).take_front(count))}
        .usedOutputs();
  };
  uint32_t writers = servedTogether(write);
  uint32_t readers = servedTogether(read);
  for (uint32_t group : {writers, readers, ~0U})
    for (uint32_t bit : bitsOf(group & left))
      if (offsets.size() < lineBits)
        append(bit);
  // The highest go first, as the lowest may lie within one bank's word.
  SmallVector<uint32_t, 8> partners = bitsOf(writers & ~readers);
  for (auto [bit, partner] : zip(bitsOf(readers & left), reverse(partners)))
    append(bit, partner);
  for (uint32_t bit : bitsOf(left))
    append(bit);
  return {space, {}, {}, {}, offsets};
}

BitMatrix Layout::offsetsOf(const Space &from) const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it is one to one.
  return offsets.invert()->after(from.into(space));
}

hash_code hash_value(const Layout &layout) {
  return hash_combine(
      ArrayRef(layout.space.bits), ArrayRef(layout.lanes.columns),
      ArrayRef(layout.warps.columns), ArrayRef(layout.offsets.columns));
}

} // namespace heddle::layout
