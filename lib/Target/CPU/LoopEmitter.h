//===- LoopEmitter.h - Tiles as loops of vectors ----------------*- C++ -*-===//

#ifndef HEDDLE_TARGET_CPU_LOOPEMITTER_H
#define HEDDLE_TARGET_CPU_LOOPEMITTER_H

#include "Fusion.h"

#include "heddle/Conversion/ViewValues.h"

#include "mlir/IR/IRMapping.h"

#include <map>

namespace heddle::cpu {

using mlir::Type;
using mlir::Value;
using Shape = llvm::ArrayRef<int64_t>;

constexpr int64_t kCacheLineBytes = 64;

/// The elements that one vector holds: `lanes` of them from `index` on, along
/// `axis`. Without an axis there is one lane. Lanes past the tile's end hold
/// arbitrary values.
struct Position {
  llvm::SmallVector<Value, 4> index;
  std::optional<unsigned> axis;
  int64_t lanes = 1;

  bool operator==(const Position &) const = default;
};

/// A tile in scratch memory. Rows along `inner` are padded to whole vectors.
struct Buffer {
  Value pointer;
  mlir::RankedTensorType type;
  unsigned inner = 0;
  /// In bytes, as are the offset in scratch memory and the size.
  llvm::SmallVector<int64_t, 4> strides;
  int64_t offset = 0;
  int64_t size = 0;
};

/// A load or a gather, ready to be read a vector at a time.
struct Access {
  std::function<Value(const Position &)> read;
  /// Of a load: the dimension that is contiguous in memory, and whether the
  /// whole tile is inside the view.
  std::optional<unsigned> inner;
  Value isInterior;
};

/// What it takes to compute one vector of a tile.
struct Cost {
  unsigned ops = 0;
  /// Reads that run across the rows of their memory.
  unsigned gathers = 0;
  /// `Access::isInterior` of each load.
  llvm::SmallVector<Value> interiors;

  /// A light loop is worth unrolling; a heavy one has time to prefetch.
  bool isLight() const { return ops <= 12; }
};

/// A tile that a loop reads. If `isDefinition`, this is the loop that stores
/// it.
struct Source {
  Value tile;
  bool isDefinition = false;
};

/// Builds a kernel's loops, and knows where each of its values is to be found.
/// Every element is handled as a vector, if only of one lane.
class LoopEmitter : public Emitter {
public:
  LoopEmitter(mlir::func::FuncOp kernel, mlir::Block *entry, Value scratch,
              unsigned lanes, unsigned registers);

  const Fusion fusion;
  const unsigned lanes, registers;
  mlir::IRMapping scalars;
  llvm::DenseMap<Value, ViewValues> views;
  llvm::DenseMap<Value, Buffer> buffers;
  llvm::DenseMap<Value, Access> accesses;
  /// Reductions that were lowered with their sources.
  llvm::DenseSet<mlir::Operation *> done;
  std::array<Value, 3> blockIds;
  /// What no loop prefetches yet in the present block: the next windows of its
  /// loads so far, and the windows of its stores to come.
  llvm::SmallVector<mlir::Operation *> unfetched;
  /// Set while building a loop whose windows are all known to be inside.
  bool isInterior = false;

  /// The lanes of a vector that runs along a dimension of `extent`.
  int64_t getLanes(int64_t extent) const;

  /// Runs `body` for each vector of a tile, up to `unroll` of them an
  /// iteration.
  void forEach(Shape shape, std::optional<unsigned> axis,
               llvm::function_ref<void(const Position &)> body,
               int64_t unroll = 1);

  /// The elements of the kernel's tile or scalar `value` at `position`.
  Value evaluate(Value value, const Position &position);
  Value evaluate(Source source, const Position &position);
  Cost getCost(Source source, std::optional<unsigned> axis) const;

  /// Builds `body` twice: without bounds tests, for when all of `interiors`
  /// hold, and with them.
  void specialize(mlir::ValueRange interiors, llvm::function_ref<void()> body);

  /// The window of a load or a store of `shape`.
  WindowValues getWindow(auto access, Shape shape) {
    auto offsets = llvm::map_to_vector(access.getOffsets(), [&](Value offset) {
      return scalars.lookup(offset);
    });
    return {*this, views.at(access.getView()), offsets, access.getDims(),
            shape};
  }
  /// The element-wise `op`, on the vector that `vectorOf` gives for each
  /// operand.
  Value vectorize(mlir::Operation *op, int64_t lanes,
                  llvm::function_ref<Value(Value)> vectorOf);

  /// Each lane's i64 coordinate on `dim`.
  Value getCoordinates(const Position &position, unsigned dim);

  /// The lanes that lie inside a tile of `shape`.
  Value getLiveLanes(const Position &position, Shape shape);

  Value splat(Value scalar, int64_t lanes);

  /// Combines all lanes of `vector` into a vector of one.
  Value reduceLanes(tile::Combiner kind, Value vector);

  Buffer allocate(Type type, std::optional<unsigned> inner = std::nullopt);
  void free(const Buffer &buffer);
  int64_t getScratchBytes() const { return scratchBytes; }

  /// The buffer that the op which defines `tile` is to fill: the one that was
  /// put in `buffers` beforehand, or else a new one that lasts while it is
  /// read.
  Buffer getResultBuffer(Value tile,
                         std::optional<unsigned> inner = std::nullopt);

  /// Frees `buffer` when the last reader of `tile` is done.
  void freeAfterLastRead(Value tile, const Buffer &buffer);
  void finish(mlir::Operation *op);

  /// For an i64, or a vector of them.
  Value toPointer(Value address);
  Value advance(Value pointer, Operand bytes);
  Value getPointer(const Buffer &buffer, const Position &position);
  Value read(const Buffer &buffer, const Position &position);
  void write(const Buffer &buffer, const Position &position, Value vector);

private:
  using Known =
      llvm::DenseMap<Value, llvm::SmallVector<std::pair<Position, Value>, 1>>;

  Value evaluate(Value value, const Position &position, Known &known);
  Value compute(mlir::Operation *op, const Position &position, Known &known);
  Value takeBytes(tile::TakeOp take, const Position &position);
  Value take(tile::TakeOp take, const Position &position, Known &known);
  Value readSome(const Buffer &buffer, const Position &position, Value mask);
  Value gather(const Buffer &buffer, mlir::ValueRange coordinates);

  const Value scratch;
  const Value zero;
  int64_t scratchBytes = 0;
  /// Offsets of free buffers, by size.
  std::map<int64_t, llvm::SmallVector<int64_t>> freeBuffers;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<Buffer, 1>> dying;
};

/// A box of a tile. It starts at `origin`, or at zero if that is empty.
struct Box {
  Shape shape;
  llvm::ArrayRef<Value> origin = {};
};

/// Hands `sink` each vector along `axis` of a box of `source`, with its
/// position in the box. `isSinkInterior` is for a sink that writes a window.
void stream(LoopEmitter &b, Source source, Box box,
            std::optional<unsigned> axis,
            llvm::function_ref<void(const Position &, Value)> sink,
            Value isSinkInterior = {});
void copy(LoopEmitter &b, Source source, const Buffer &buffer);

/// Computes a tile that is not fused, from its op's operands.
void storeTile(LoopEmitter &b, Value tile,
               std::optional<unsigned> inner = std::nullopt);

/// Lowers an op that reads or writes a view.
void lowerAccess(LoopEmitter &b, mlir::Operation *op);
void lowerDot(LoopEmitter &b, tile::DotOp dot);
/// With `storesSource`, the same loop computes and stores the source.
void lowerReduce(LoopEmitter &b, tile::ReduceOp reduce,
                 bool storesSource = false);

} // namespace heddle::cpu

#endif // HEDDLE_TARGET_CPU_LOOPEMITTER_H
