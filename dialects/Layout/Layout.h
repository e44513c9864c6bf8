//===- Layout.h - Where the elements of a tile live -------------*- C++ -*-===//
//
// docs/internals/layouts.md explains the idea, with a worked example.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_LAYOUT_LAYOUT_H
#define HEDDLE_LAYOUT_LAYOUT_H

#include "Layout/BitMatrix.h"

#include "llvm/ADT/Hashing.h"

namespace heddle::layout {

using Shape = llvm::ArrayRef<int64_t>;

/// A shape whose extents are powers of two. A *point* is the coordinates of an
/// element packed into one word, with the last dimension in the lowest bits.
struct Space {
  llvm::SmallVector<unsigned, 4> bits;

  /// The smallest space that holds `shape`.
  static Space around(Shape shape);

  bool operator==(const Space &) const = default;
  unsigned rank() const { return bits.size(); }
  int64_t extent(unsigned dim) const { return int64_t{1} << bits[dim]; }
  unsigned totalBits() const;

  /// The point at `coordinate` on `dim`, and at zero on the others.
  uint32_t point(unsigned dim, uint32_t coordinate) const;
  uint32_t point(llvm::ArrayRef<int32_t> coordinates) const;
  uint32_t coordinate(uint32_t point, unsigned dim) const;
  uint32_t mask(unsigned dim) const { return point(dim, extent(dim) - 1); }
  bool isInside(uint32_t point, Shape shape) const;

  /// Maps a point to its coordinate on `dim`.
  BitMatrix onto(unsigned dim) const;

  /// Maps points to `target`, whose dimension `i` is `dims[i]` here, or nothing
  /// if that is negative. Coordinate bits that `target` lacks are dropped.
  BitMatrix into(const Space &target, llvm::ArrayRef<int> dims) const;
  BitMatrix into(const Space &target) const;
};

/// Maps a place in the hardware to a point of a tile.
///
/// A *distributed* layout maps a register, a lane and a warp. Each of its
/// columns is one bit of a point, or zero where threads hold copies. Its
/// registers are the bits that no lane or warp takes, in rising order.
///
/// A *shared* layout maps an offset in elements, one to one.
struct Layout {
  Space space;
  BitMatrix registers, lanes, warps;
  BitMatrix offsets;

  bool operator==(const Layout &) const = default;
  bool isShared() const { return lanes.columns.empty(); }

  //===--------------------------------------------------------------------===//
  // Distributed layouts
  //===--------------------------------------------------------------------===//

  static Layout distributed(Space space, BitMatrix lanes, BitMatrix warps);

  /// Each thread takes up to `vector` neighbours on dimension `inner`, and
  /// lanes take the next ones: the layout in which accesses coalesce. At most
  /// `innerLanes` lanes lie along `inner` while another dimension has room.
  static Layout blocked(Shape shape, unsigned inner, unsigned vector,
                        unsigned lanes, unsigned warps,
                        unsigned innerLanes = ~0U);

  /// Maps a thread's index in the block to its first point.
  BitMatrix threads() const { return lanes.join(warps); }

  /// The registers that a tile of `shape` needs, as rising points. A register
  /// that is padding in every thread does not exist.
  llvm::SmallVector<uint32_t> liveRegisters(Shape shape) const;

  /// How many neighbours on `dim` one thread holds, or one warp.
  unsigned runInThread(unsigned dim) const;
  unsigned runInWarp(unsigned dim) const;

  /// The same threads in a space of other extents. Where that lacks a bit of a
  /// coordinate, the threads that took the bit hold copies.
  Layout embed(const Space &target) const;

  /// The layout after `dim` shrinks to one element, of which all its holders
  /// get a copy: a reduction's result, or a broadcast's source.
  Layout project(unsigned dim) const;

  /// Whether each register of `target` is one register of some lane of the same
  /// warp here, so that a conversion is a renaming or one shuffle a register.
  bool shufflesInto(const Layout &target) const;

  Layout transpose(llvm::ArrayRef<int> permutation) const;

  /// The layout in which the same registers hold the tile as shape `to`. Where
  /// padding has no place in `to`, its holders must hold copies instead.
  /// Requires `isRegularReshape(from, to)`.
  Layout reshape(Shape from, Shape to) const;

  //===--------------------------------------------------------------------===//
  // Shared layouts
  //===--------------------------------------------------------------------===//

  static Layout rowMajor(Space space);

  /// A matrix in panels that are `width` elements wide on `inner`. Within one,
  /// each run of 16 bytes moves by the number of its 128-byte line, as tensor
  /// cores and copy engines expect.
  static Layout swizzled(Space space, unsigned inner, unsigned width,
                         unsigned elementBytes);

  /// Lanes that shared memory serves together, 16 bytes each.
  struct Phase {
    /// Their points differ by sums of these.
    BitMatrix points;
    unsigned lineBytes;
  };

  /// Such panels, with whichever swizzle keeps the lanes of each phase in
  /// different banks. Where none suits all, earlier phases win.
  static Layout swizzled(Space space, unsigned inner, unsigned width,
                         unsigned elementBytes, llvm::ArrayRef<Phase> phases);

  /// A layout that `writer` can write and `reader` can read with the widest
  /// vectors that they share, and without bank conflicts.
  static Layout between(const Layout &writer, const Layout &reader,
                        const Space &space, unsigned elementBytes);

  /// Maps points of `from` to offsets in this shared layout.
  BitMatrix offsetsOf(const Space &from) const;
};

bool differOnlyInUnitDims(Shape from, Shape to);

/// Whether a reshape leaves every element at the same point, padding and all.
bool isRegularReshape(Shape from, Shape to);

// NOLINTNEXTLINE(readability-identifier-naming): LLVM looks for this name.
llvm::hash_code hash_value(const Layout &layout);

} // namespace heddle::layout

#endif // HEDDLE_LAYOUT_LAYOUT_H
