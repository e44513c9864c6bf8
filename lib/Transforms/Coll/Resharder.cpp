//===- Resharder.cpp - From one placement to another ----------------------===//
//
// Both placements are written in the same parts. Each step then adds an axis at
// the end of a part or takes one off, and the cheapest step comes first: a
// slice, a reduce-scatter, an all-reduce, an all-to-all, an all-gather.
// Collectives move equal blocks, so short shards are padded on the way.
//
//===----------------------------------------------------------------------===//

#include "Resharder.h"
#include "Starts.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle::graph;

namespace heddle::coll {

std::string describe(Operation *op) {
  return TypeSwitch<Operation *, std::string>(op)
      .Case([](MapOp map) { return ("'" + map.getName() + "'").str(); })
      .Case([](ContractOp) { return "a matrix product"; })
      .Case([](ReduceOp) { return "a reduction"; })
      .Case([](CallOp) { return "a kernel"; })
      .Case([](ShardOp) { return "hd.shard"; })
      .Case([](LikeOp) { return "a gradient"; })
      .Case<SplitOp, JoinOp>([](auto) { return "code on local parts"; })
      .Case([](func::ReturnOp) { return "a result"; })
      .Default(("a " + op->getName().stripDialect()).str());
}

/// The type of a tensor of these elements in another shape.
static Type withShape(Value tensor, ArrayRef<Size> shape) {
  return graph::TensorType::get(shape, getElement(tensor));
}

Value gatherRows(TensorBuilder &b, Rank rank, Value local, StringAttr axis,
                 const Twine &cause) {
  Sizes shape{rank.mesh.count(axis)};
  llvm::append_range(shape, getShape(local));
  return communicate<AllGatherOp>(b, local, withShape(local, shape), axis,
                                  cause);
}

namespace {
class Resharder {
public:
  Resharder(TensorBuilder &b, Rank rank, Shard &shard, Operation *user)
      : b(b), rank(rank), shard(shard), user(user) {}

  void run(Placement target, AxesRef partial);

private:
  /// A part of both placements.
  struct Digit {
    unsigned dim;
    Part part;
    Axes target;
    /// Its extent in the value, which may be padded.
    Size held;

    bool isOnTrack() const {
      return AxesRef(target).take_front(part.axes.size()) == AxesRef(part.axes);
    }
    StringAttr getNext() const {
      return isOnTrack() && part.axes.size() < target.size()
                 ? target[part.axes.size()]
                 : StringAttr();
    }
  };

  bool step(AxesRef kept);
  void slice(Digit &digit, StringAttr axis);
  void reduceScatter(Digit &digit, StringAttr axis);
  void allToAll(Digit &from, Digit &to, StringAttr axis);
  void allGather(Digit &digit, StringAttr axis);
  void keepOnFirst(StringAttr axis);

  /// Reshapes the value so that `digit` is a dimension, and gives its position.
  unsigned isolate(const Digit &digit);
  void collapse();
  void shrink(Digit &digit, const Size &extent, const Size &offset = 0);
  void grow(Digit &digit, const Size &extent);
  /// Between `ranks` blocks in a digit, and as many rows of the whole value.
  void stack(Digit &digit, int64_t ranks, const Size &block);
  void unstack(Digit &digit, int64_t ranks);
  /// Takes the digit's last axis off, and pads its shard to a full block.
  void padShard(Digit &digit);
  /// Gives the digit one more axis, and the value a row for each rank of it.
  void stackShards(Digit &digit, StringAttr axis);

  template <typename Op>
  void addUp(ArrayRef<Size> shape, AxesRef axes);

  TensorBuilder &b;
  Rank rank;
  Shard &shard;
  Operation *user;
  SmallVector<Digit> digits;
  /// The value's first dimension, while it has a row for each rank.
  Sizes rows;
};
} // namespace

unsigned Resharder::isolate(const Digit &digit) {
  Sizes dims(shard.placement.size(), 1);
  Size after = 1;
  for (const Digit &each : digits)
    if (each.dim != digit.dim || &each < &digit)
      dims[each.dim] = dims[each.dim] * each.held;
    else if (&each > &digit)
      after = after * each.held;
  Sizes shape = rows;
  llvm::append_range(shape, ArrayRef(dims).take_front(digit.dim));
  if (dims[digit.dim] != 1)
    shape.push_back(dims[digit.dim]);
  unsigned position = shape.size();
  shape.push_back(digit.held);
  if (after != 1)
    shape.push_back(after);
  llvm::append_range(shape, ArrayRef(dims).drop_front(digit.dim + 1));
  if (ArrayRef(shape) != getShape(shard.value))
    shard.value = b.reshape(shard.value, shape);
  return position;
}

void Resharder::collapse() {
  Sizes dims = rows;
  dims.append(shard.placement.size(), 1);
  for (const Digit &digit : digits)
    dims[rows.size() + digit.dim] = dims[rows.size() + digit.dim] * digit.held;
  if (ArrayRef(dims) != getShape(shard.value))
    shard.value = b.reshape(shard.value, dims);
}

void Resharder::shrink(Digit &digit, const Size &extent, const Size &offset) {
  if (extent == digit.held && offset == 0)
    return;
  unsigned at = isolate(digit);
  Sizes shape(getShape(shard.value)), indices = getCoordinates(shape.size());
  shape[at] = digit.held = extent;
  indices[at] = indices[at] + offset;
  shard.value = b.view(shard.value, shape, indices);
}

void Resharder::grow(Digit &digit, const Size &extent) {
  if (extent == digit.held)
    return;
  unsigned at = isolate(digit);
  Sizes shape(getShape(shard.value));
  shape[at] = digit.held = extent;
  shard.value = b.pad(shard.value, shape, Sizes(shape.size()));
}

void Resharder::stack(Digit &digit, int64_t ranks, const Size &block) {
  unsigned at = isolate(digit);
  Sizes shape(getShape(shard.value));
  shape[at] = digit.held = block;
  rows = {ranks};
  Sizes indices(llvm::drop_begin(getCoordinates(shape.size() + 1)));
  indices[at] = indices[at] + Size::coordinate(0) * block;
  shape.insert(shape.begin(), ranks);
  shard.value = b.view(shard.value, shape, indices);
}

void Resharder::unstack(Digit &digit, int64_t ranks) {
  unsigned at = isolate(digit);
  Sizes shape(getShape(shard.value)), indices = getCoordinates(shape.size());
  std::rotate(shape.begin(), shape.begin() + 1, shape.begin() + at);
  std::rotate(indices.begin(), indices.begin() + at - 1, indices.begin() + at);
  if (at > 1)
    shard.value = b.view(shard.value, shape, indices);
  digit.held = digit.held * ranks;
  rows.clear();
}

void Resharder::padShard(Digit &digit) {
  int64_t ranks = rank.mesh.count(digit.part.axes.pop_back_val());
  grow(digit, getBlock(rank.getExtent(digit.part), ranks));
}

void Resharder::stackShards(Digit &digit, StringAttr axis) {
  int64_t ranks = rank.mesh.count(axis);
  Size block = getBlock(digit.held, ranks);
  grow(digit, block * ranks);
  stack(digit, ranks, block);
  digit.part.axes.push_back(axis);
}

template <typename Op>
void Resharder::addUp(ArrayRef<Size> shape, AxesRef axes) {
  Location loc = b.getLoc();
  b.setLoc(shard.origin->getLoc());
  shard.value = communicate<Op>(
      b, shard.value, withShape(shard.value, shape), axes,
      describe(shard.origin) + " leaves a part of its sum on each rank");
  b.setLoc(loc);
  llvm::erase_if(shard.partial, [&](StringAttr axis) {
    return llvm::is_contained(axes, axis);
  });
}

void Resharder::slice(Digit &digit, StringAttr axis) {
  Part cut{digit.held, {axis}};
  shrink(digit, rank.getExtent(cut), rank.getOffset(cut));
  digit.part.axes.push_back(axis);
}

void Resharder::reduceScatter(Digit &digit, StringAttr axis) {
  stackShards(digit, axis);
  collapse();
  addUp<ReduceScatterOp>(getShape(shard.value).drop_front(), axis);
  rows.clear();
  shrink(digit, rank.getExtent(digit.part));
}

void Resharder::allToAll(Digit &from, Digit &to, StringAttr axis) {
  padShard(from);
  stackShards(to, axis);
  collapse();
  shard.value = communicate<AllToAllOp>(
      b, shard.value, shard.value.getType(), axis,
      describe(user) + " needs dimension " + Twine(to.dim) + " split, not " +
          Twine(from.dim));
  unstack(from, rank.mesh.count(axis));
  shrink(from, rank.getExtent(from.part));
  shrink(to, rank.getExtent(to.part));
}

void Resharder::allGather(Digit &digit, StringAttr axis) {
  padShard(digit);
  collapse();
  shard.value = gatherRows(b, rank, shard.value, axis,
                           describe(user) + " needs more of dimension " +
                               Twine(digit.dim));
  rows = {rank.mesh.count(axis)};
  unstack(digit, rank.mesh.count(axis));
  shrink(digit, rank.getExtent(digit.part));
}

/// Makes a sum of copies.
void Resharder::keepOnFirst(StringAttr axis) {
  Value coordinate = b.index(getShape(shard.value), rank.getCoordinate(axis));
  shard.value = b.map("first", {coordinate, shard.value}, [](ArrayRef<Expr> x) {
    return select(x[0] == 0, x[1], 0);
  });
  shard.partial.push_back(axis);
}

bool Resharder::step(AxesRef kept) {
  auto isFree = [&](StringAttr axis) {
    return axis && llvm::none_of(digits, [&](const Digit &digit) {
             return llvm::is_contained(digit.part.axes, axis);
           });
  };
  for (bool adds : {false, true})
    for (Digit &digit : digits)
      if (StringAttr axis = digit.getNext();
          isFree(axis) && llvm::is_contained(shard.partial, axis) == adds) {
        adds ? reduceScatter(digit, axis) : slice(digit, axis);
        return true;
      }
  Axes open =
      llvm::filter_to_vector<2>(rank.mesh.getAxes(), [&](StringAttr axis) {
        return llvm::is_contained(shard.partial, axis) &&
               !llvm::is_contained(kept, axis);
      });
  if (!open.empty()) {
    collapse();
    addUp<AllReduceOp>(getShape(shard.value), open);
    return true;
  }
  for (Digit &from : digits)
    for (Digit &to : digits)
      if (!from.isOnTrack() && to.getNext() == from.part.axes.back()) {
        allToAll(from, to, to.getNext());
        return true;
      }
  Digit *stray = llvm::find_if_not(digits, std::mem_fn(&Digit::isOnTrack));
  if (stray == digits.end())
    return false;
  allGather(*stray, stray->part.axes.back());
  return true;
}

void Resharder::run(Placement target, AxesRef partial) {
  // A dimension whose two splits have no parts in common is made whole first.
  bool isFinal = true;
  Placement goal = target;
  for (auto [dim, source] : llvm::enumerate(shard.placement)) {
    Split from = source, to = target[dim];
    if (from != to && !align(from, to, rank.mesh)) {
      for (Part &part : to = from)
        part.axes.clear();
      target[dim] = normalize(to, rank.mesh);
      isFinal = false;
    }
    for (auto [part, wanted] : llvm::zip_equal(from, to))
      digits.push_back({static_cast<unsigned>(dim), part, wanted.axes,
                        rank.getExtent(part)});
  }
  while (step(partial))
    ;
  collapse();
  shard.placement = std::move(target);
  if (!isFinal)
    return Resharder(b, rank, shard, user).run(std::move(goal), partial);
  for (StringAttr axis : partial)
    if (!llvm::is_contained(shard.partial, axis))
      keepOnFirst(axis);
}

Shard reshard(TensorBuilder &b, Rank rank, Shard shard,
              const Placement &placement, AxesRef partial, Operation *user) {
  if (shard.placement != placement || AxesRef(shard.partial) != partial)
    Resharder(b, rank, shard, user).run(placement, partial);
  return shard;
}

} // namespace heddle::coll
