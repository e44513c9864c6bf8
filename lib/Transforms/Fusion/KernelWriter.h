//===- KernelWriter.h - From formulas to tile IR ----------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_FUSION_KERNELWRITER_H
#define HEDDLE_TRANSFORMS_FUSION_KERNELWRITER_H

#include "Schedule.h"
#include "heddle/Support/Emitter.h"

namespace heddle::fusion {

/// A tile's place in the loops of a nest, and the terms that are known there.
struct Frame {
  explicit Frame(const Formula &nest)
      : nest(&nest), starts(nest.loops.size()), values(nest.terms.size()) {}

  const Formula *nest;
  /// Each loop's counter at the tile's first element.
  SmallVector<mlir::Value> starts;
  /// The loop and the extent of each of the tile's dimensions.
  SmallVector<int32_t> loops;
  SmallVector<int64_t> shape;
  /// A term that is the same along a dimension has an extent of 1 there, and
  /// one that is the same everywhere is a scalar.
  SmallVector<mlir::Value> values;
};

/// What a launch passes for a parameter: a size, a scalar or a window.
struct Parameter {
  Size size = 0;
  Buffer *buffer = nullptr;
  std::optional<Window> window = std::nullopt;

  bool operator==(const Parameter &) const = default;
};

/// Builds one kernel, whose function gains parameters as they are asked for.
class KernelWriter : public Emitter {
public:
  explicit KernelWriter(mlir::func::FuncOp kernel);

  Value getSize(const Size &size);
  /// The same, but a number is in the code. Kernels then differ more often.
  Value getKnownSize(const Size &size);
  Value getView(Buffer *buffer, const Window &window, bool writes);

  /// Computes a term that is no reduction, and what it needs.
  Value evaluate(Frame &frame, unsigned term);
  /// Runs a `Store`.
  void store(Frame &frame, unsigned term);

  /// Each element's counter of a loop.
  Value getCounter(const Frame &frame, unsigned loop);
  /// Which elements lie before the ends of `loops`; null if all do.
  Value findInside(const Frame &frame, ArrayRef<int32_t> loops);
  /// `value`, and `otherwise` where `condition` is neither null nor true.
  Value mask(Value condition, Value value, Value otherwise);
  Value both(Value lhs, Value rhs);
  Value broadcast(Value value, ArrayRef<int64_t> shape);
  /// Broadcasts values to their common shape.
  Values level(ValueRange values);
  /// Booleans are bytes in memory.
  Value toMemory(Value value);
  Value fromMemory(Value value, mlir::Type element);
  /// Reduces some dimensions of a tile to an extent of 1.
  Value reduce(tile::Combiner kind, Value value, ArrayRef<unsigned> dims);

  /// The sizes of the grid.
  Sizes grid = {1, 1, 1};
  std::vector<Parameter> parameters;
  /// The indices of the parameters that are written.
  SmallVector<int32_t> writes;
  /// The kernel's argument for each parameter.
  SmallVector<mlir::BlockArgument> arguments;

private:
  /// A `Load` or `Store`, as the operands of a tile's access.
  struct Place {
    Window window;
    Values offsets;
    SmallVector<int32_t> dims;
    /// The accessed tile's shape, and the same with the frame's rank.
    SmallVector<int64_t> shape, frameShape;
  };

  unsigned addParameter(const Parameter &parameter, mlir::Type type);
  Place locate(const Frame &frame, const Term &term);
  Value compute(Frame &frame, const Term &term, Values operands);
  Value isWithin(Value index, const Size &extent);
  Values inlineBody(mlir::Block &body, ValueRange operands,
                    mlir::IRMapping &mapping, ArrayRef<int64_t> shape);

  mlir::func::FuncOp kernel;
};

/// Fills the kernel of a group that is no call.
void writeLoops(KernelWriter &writer, Group &group, const Gpu *gpu,
                Typical typical);

/// How a kernel uses a view parameter.
struct ViewUse {
  explicit ViewUse(mlir::Value view);

  /// Apart from `tile.dim` and `tile.narrow`.
  bool isOnlyLoaded = true, isOnlyStored = true;
  bool isInLoop = false;
};

/// Rewrites a copy of the called kernel to take the writer's parameters.
void writeCall(KernelWriter &writer, Group &group, mlir::func::FuncOp kernel);

/// Replaces the body of a graph's function by the schedule's steps.
void writePlan(mlir::func::FuncOp function, Schedule &schedule,
               ArrayRef<Buffer *> results);

} // namespace heddle::fusion

#endif // HEDDLE_TRANSFORMS_FUSION_KERNELWRITER_H
