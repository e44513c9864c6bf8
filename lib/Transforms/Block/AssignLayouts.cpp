//===- AssignLayouts.cpp - Give each tile a layout ------------------------===//

#include "heddle/Analysis/BlockKernel.h"
#include "heddle/Analysis/Decoded.h"
#include "heddle/Analysis/Indices.h"
#include "heddle/Analysis/Takes.h"
#include "heddle/Support/ControlFlow.h"
#include "heddle/Target/WarpTiling.h"
#include "heddle/Transforms/Passes.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace heddle {
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

using layout::Layout;
using tile::isTile;

/// Twice what the hardware has: the excess spills, which is slow but right.
constexpr size_t kMaxElementsPerThread = 512;
/// Bounds the recursion that recomputes a tile.
constexpr unsigned kMaxFreeDepth = 256;

static bool isRearrangement(Operation *op) {
  return isa<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp,
             block::UnpackOp>(op);
}

/// Whether each element of `operand` goes with the same element of its op's
/// other such operands and result.
static bool isElementwise(OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (isa<block::DotOp>(op))
    return operand.getOperandNumber() == 2;
  if (auto take = dyn_cast<tile::TakeOp>(op))
    return operand.getOperandNumber() > 0 || matchExchange(take);
  return op->hasTrait<OpTrait::Elementwise>() || getAccessedView(op) ||
         isa<block::AwaitOp>(op);
}

/// The layout of its source from which a rearrangement gives `result` without
/// moving an element.
static Layout inferSource(Operation *op, const Layout &result) {
  layout::Shape from = tile::getShape(op->getOperand(0).getType());
  layout::Shape to = tile::getShape(op->getResult(0).getType());
  if (isa<tile::ReshapeOp>(op))
    return result.reshape(to, from);
  if (auto unpack = dyn_cast<block::UnpackOp>(op)) {
    layout::BitMatrix words = unpack.getWords(result.space);
    return Layout::distributed(unpack.getWordSpace(result.space),
                               words.after(result.lanes),
                               words.after(result.warps));
  }
  if (auto transpose = dyn_cast<tile::TransposeOp>(op)) {
    SmallVector<int> inverse(from.size());
    for (auto [index, dim] : llvm::enumerate(transpose.getPermutation()))
      inverse[dim] = static_cast<int>(index);
    return result.transpose(inverse);
  }
  Layout source = result;
  for (unsigned dim : llvm::seq(from.size()))
    if (from[dim] != to[dim])
      source = source.project(dim);
  return source;
}

/// The layout that suits the result of `op`, if its source's decides that.
static std::optional<Layout> inferResult(Operation *op, const Layout &source) {
  if (auto reduce = dyn_cast<tile::ReduceOp>(op))
    return source.project(reduce.getAxis());
  if (auto take = dyn_cast<tile::TakeOp>(op))
    if (std::optional<Part> part = matchPart(take, source))
      return part->layout;
  if (auto transpose = dyn_cast<tile::TransposeOp>(op))
    return source.transpose(transpose.getPermutation());
  if (auto reshape = dyn_cast<tile::ReshapeOp>(op))
    return source.reshape(reshape.getSource().getType().getShape(),
                          reshape.getType().getShape());
  return std::nullopt;
}

namespace {
/// Tiles, and uses of tiles, that share one layout.
struct Group {
  RankedTensorType type;
  std::optional<Layout> layout;
  SmallVector<Operation *, 1> accesses;
  /// Rearrangements, reductions and takes that read from the group, or define
  /// it.
  SmallVector<Operation *, 1> readers, definers;
  bool holdsProduct = false;
};

class LayoutAssigner {
public:
  explicit LayoutAssigner(const BlockKernel &kernel) : kernel(kernel) {}

  LogicalResult run() {
    kernel.function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!markFree(op))
        ops.push_back(op);
    });
    for (Operation *op : ops)
      connect(op);
    for (Operation *op : ops)
      describe(op);
    choose();
    for (Operation *op : ops)
      for (Value tile : getDefinedTiles(op))
        tile.setType(
            layout::withLayout(tile.getType(), *getGroup(tile).layout));
    for (Operation *op : ops)
      reconcile(op);
    for (auto [op, depth] : llvm::reverse(free))
      op->erase();
    return checkRegisters();
  }

private:
  using Node = const void *;

  static SmallVector<Value> getDefinedTiles(Operation *op) {
    SmallVector<Value> values(op->getResults());
    for (Region &region : op->getRegions())
      llvm::append_range(values, region.getArguments());
    return llvm::filter_to_vector(values, isTile);
  }

  //===--------------------------------------------------------------------===//
  // Groups
  //===--------------------------------------------------------------------===//

  bool isFree(Value tile) { return free.contains(tile.getDefiningOp()); }

  /// A free tile follows from scalars and coordinates, so it is computed afresh
  /// in whatever layout is wanted, and ties no groups together.
  bool markFree(Operation *op) {
    if (!(op->hasTrait<OpTrait::Elementwise>() || isRearrangement(op) ||
          isa<arith::ConstantOp, tile::IotaOp, tile::SplatOp>(op)) ||
        !isTile(op->getResult(0)))
      return false;
    unsigned depth = 0;
    for (Value tile : llvm::make_filter_range(op->getOperands(), isTile)) {
      if (!isFree(tile))
        return false;
      depth = std::max(depth, free.lookup(tile.getDefiningOp()) + 1);
    }
    return depth < kMaxFreeDepth && free.insert({op, depth}).second;
  }

  void connect(Operation *op) {
    Node shared = op->getNumResults() == 1 && isTile(op->getResult(0))
                      ? op->getResult(0).getAsOpaquePointer()
                      : op;
    for (OpOperand &use : op->getOpOperands()) {
      if (!isTile(use.get()))
        continue;
      nodes.insert(&use);
      if (!isFree(use.get()))
        nodes.unionSets(&use, use.get().getAsOpaquePointer());
      if (isElementwise(use))
        nodes.unionSets(&use, shared);
    }
    for (Value tile : getDefinedTiles(op)) {
      nodes.insert(tile.getAsOpaquePointer());
      for (OpOperand *source : Carried::of(tile).sources)
        nodes.unionSets(source, tile.getAsOpaquePointer());
    }
  }

  Group &getGroup(Node node, Type type) {
    std::unique_ptr<Group> &group = groups[nodes.getLeaderValue(node)];
    if (!group) {
      group = std::make_unique<Group>();
      group->type = cast<RankedTensorType>(type);
    }
    return *group;
  }
  Group &getGroup(Value tile) {
    assert(!isFree(tile) && "only the uses of a free tile have groups");
    return getGroup(tile.getAsOpaquePointer(), tile.getType());
  }
  Group &getGroup(OpOperand &use) {
    return getGroup(&use, use.get().getType());
  }

  bool isFromDot(Value tile) {
    return !isFree(tile) && getGroup(tile).holdsProduct;
  }

  void describe(Operation *op) {
    Group *last = nullptr;
    for (OpOperand &use : op->getOpOperands())
      if (isTile(use.get()))
        last = &getGroup(use);
    for (Value tile : getDefinedTiles(op))
      last = &getGroup(tile);
    if (last && getAccessedView(op))
      last->accesses.push_back(op);
    if (isRearrangement(op) || isa<tile::ReduceOp, tile::TakeOp>(op)) {
      getGroup(op->getOpOperand(0)).readers.push_back(op);
      getGroup(op->getResult(0)).definers.push_back(op);
    }
    if (auto dot = dyn_cast<block::DotOp>(op)) {
      needsWholeRows |= isTile(dot.getLhs()) &&
                        (isFromDot(dot.getLhs()) || isDecoded(dot.getLhs()));
      last->holdsProduct = true;
    }
    if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      needsWholeRows |= reduce.getAxis() == 1 && isFromDot(reduce.getSource());
  }

  //===--------------------------------------------------------------------===//
  // Choices
  //===--------------------------------------------------------------------===//

  /// Spreads the layouts of `pending` to the groups that have none yet.
  void spread(SmallVector<Group *> pending) {
    auto offer = [&](Group &group, std::optional<Layout> layout) {
      if (!group.layout && (group.layout = std::move(layout)))
        pending.push_back(&group);
    };
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
    for (size_t next = 0; next < pending.size(); ++next) {
      Group &group = *pending[next];
      for (Operation *op : group.readers)
        offer(getGroup(op->getResult(0)), inferResult(op, *group.layout));
      for (Operation *op :
           llvm::make_filter_range(group.definers, isRearrangement))
        offer(getGroup(op->getOpOperand(0)), inferSource(op, *group.layout));
    }
  }

  Layout chooseForDot(block::DotOp dot) {
    layout::Shape shape = dot.getType().getShape();
    if (const MatrixInstruction *instruction = kernel.getInstruction(dot))
      return instruction->getLayout(
          shape, kernel.warps,
          instruction->isOfOneWarp() && !needsWholeRows ? Split::Square
                                                        : Split::RowsFirst);
    // Each thread's share is a rectangle, so that it reuses what it reads. If
    // the right operand's vectors run along K, only neighbouring columns lie in
    // different banks, so lanes take those.
    auto rhs = dyn_cast<block::BufferType>(dot.getRhs().getType());
    unsigned vector = rhs && rhs.getInnerDim() == 0
                          ? 1
                          : 16 / tile::getElementBytes(dot.getType());
    return Layout::blocked(shape, 1, vector, kernel.gpu.warpSize, kernel.warps,
                           /*innerLanes=*/16);
  }

  /// Weights are decoded by the threads whose instruction takes them.
  void chooseForWeights(block::DotOp dot) {
    const MatrixInstruction *instruction = kernel.getInstruction(dot);
    if (!instruction || !isDecoded(dot.getLhs()) ||
        (!instruction->isOfOneWarp() && !instruction->isFlexible))
      return;
    Group &group = getGroup(dot.getLhsMutable());
    if (group.layout)
      return;
    layout::Shape shape = group.type.getShape();
    group.layout =
        instruction->isOfOneWarp()
            ? WarpTiling(*instruction, *getGroup(dot.getResult()).layout,
                         shape[1])
                  .getLayout(Side::Lhs)
            : instruction->getLayout(shape, kernel.warps, Split::RowsOnly);
    spread({&group});
  }

  Layout chooseForAccesses(const Group &group) {
    layout::Shape shape = group.type.getShape();
    std::optional<unsigned> inner;
    unsigned vector = group.accesses.empty() ? 4 : 1;
    auto suit = [&](const WindowFacts &facts, Value mask) {
      if (!inner && facts.innerDim && shape[*facts.innerDim] > 1)
        inner = facts.innerDim;
      if (inner && inner == facts.innerDim &&
          (!mask || isUniform(mask, *inner)))
        vector = std::max(vector, facts.vector);
    };
    for (Operation *op : group.accesses) {
      TypeSwitch<Operation *>(op)
          .Case<tile::LoadOp, tile::StoreOp, tile::AccumulateOp>(
              [&](auto op) { suit(WindowFacts(op), op.getMask()); })
          .Case<tile::GatherOp, tile::ScatterOp>([&](auto op) {
            suit(getRowFacts(op.getView(), op.getIndices()), op.getMask());
          });
    }
    return kernel.getBlocked(
        group.type, inner.value_or(tile::getLastLongDim(shape)), vector);
  }

  void choose() {
    for (bool onTensorCores : {true, false}) {
      SmallVector<Group *> anchors;
      for (Operation *op : ops) {
        auto dot = dyn_cast<block::DotOp>(op);
        if (!dot || dot.getInstruction().has_value() != onTensorCores)
          continue;
        if (Group &group = getGroup(dot.getResult()); !group.layout) {
          group.layout = chooseForDot(dot);
          anchors.push_back(&group);
        }
      }
      spread(anchors);
    }
    for (Operation *op : ops)
      if (auto dot = dyn_cast<block::DotOp>(op))
        chooseForWeights(dot);
    std::multimap<std::pair<int64_t, bool>, Group *, std::greater<>> bySize;
    for (auto &[node, group] : groups)
      bySize.emplace(
          std::pair(group->type.getNumElements(), !group->accesses.empty()),
          group.get());
    for (Group *group : llvm::make_second_range(bySize)) {
      if (!group->layout) {
        group->layout = chooseForAccesses(*group);
        spread({group});
      }
    }
  }

  //===--------------------------------------------------------------------===//
  // Rewriting
  //===--------------------------------------------------------------------===//

  Value recompute(Value tile, const Layout &layout) {
    Type type = layout::withLayout(tile.getType(), layout);
    if (Value known = recomputed.lookup({tile, type}))
      return known;
    Operation *op = tile.getDefiningOp();
    Operation *clone = op->clone();
    for (OpOperand &use : clone->getOpOperands())
      if (isTile(use.get()))
        use.set(recompute(
            use.get(), isRearrangement(op) ? inferSource(op, layout) : layout));
    clone->getResult(0).setType(type);
    if (auto constant = dyn_cast<arith::ConstantOp>(clone))
      constant.setValueAttr(cast<SplatElementsAttr>(constant.getValue())
                                .resizeSplat(cast<ShapedType>(type)));
    OpBuilder(op).insert(clone);
    return recomputed[{tile, type}] = clone->getResult(0);
  }

  void reconcile(Operation *op) {
    OpBuilder builder(op);
    for (OpOperand &use : op->getOpOperands()) {
      if (!isTile(use.get()))
        continue;
      Layout wanted = *getGroup(use).layout;
      if (isRearrangement(op))
        wanted = inferSource(op, *getGroup(op->getResult(0)).layout);
      else if (isa<tile::ItemOp>(op))
        wanted = kernel.getBlocked(use.get().getType(), 0, 1);
      Type type = layout::withLayout(use.get().getType(), wanted);
      if (isFree(use.get()))
        use.set(recompute(use.get(), wanted));
      else if (use.get().getType() != type)
        use.set(
            layout::ConvertOp::create(builder, op->getLoc(), type, use.get()));
    }

    auto reduce = dyn_cast<tile::ReduceOp>(op);
    if (!reduce)
      return;
    Type natural = layout::withLayout(
        reduce.getType(), layout::getLayout(reduce.getSource().getType())
                              .project(reduce.getAxis()));
    if (natural == reduce.getType())
      return;
    builder.setInsertionPointAfter(op);
    auto convert = layout::ConvertOp::create(builder, op->getLoc(),
                                             reduce.getType(), reduce);
    reduce.getResult().replaceAllUsesExcept(convert, convert);
    reduce.getResult().setType(cast<RankedTensorType>(natural));
  }

  /// Names the first op that makes or takes a tile which is too large.
  LogicalResult checkRegisters() {
    for (Operation *op : ops) {
      for (Value tile :
           llvm::concat<Value>(op->getResults(), op->getOperands())) {
        if (!isTile(tile))
          continue;
        layout::Shape shape = tile::getShape(tile.getType());
        size_t count =
            layout::getLayout(tile.getType()).liveRegisters(shape).size();
        if (count <= kMaxElementsPerThread)
          continue;
        InFlightDiagnostic error = emitError(op->getLoc(), "a tile of ");
        llvm::interleave(shape, error, "x");
        error << " elements does not fit in registers: each of "
              << kernel.getThreads() << " threads would hold " << count
              << " elements, and the limit is " << kMaxElementsPerThread
              << "; ";
        uint64_t warps =
            kernel.warps *
            llvm::PowerOf2Ceil(llvm::divideCeil(count, kMaxElementsPerThread));
        if (kernel.function->hasAttr(tile::kWarpsAttr) &&
            warps * kernel.gpu.warpSize <= kernel.gpu.maxThreads)
          error << "take warps=" << warps << " or more, or ";
        return error << "loop over smaller tiles";
      }
    }
    return success();
  }

  const BlockKernel &kernel;
  /// The ops that define free tiles, each with its distance from the scalars,
  /// and all other ops. Both are in program order.
  llvm::MapVector<Operation *, unsigned> free;
  SmallVector<Operation *> ops;
  llvm::EquivalenceClasses<Node> nodes;
  /// Whether some product is reduced along its rows or multiplied again, or its
  /// rows are decoded.
  bool needsWholeRows = false;
  llvm::MapVector<Node, std::unique_ptr<Group>> groups;
  DenseMap<std::pair<Value, Type>, Value> recomputed;
};

struct AssignLayouts : heddle::impl::AssignLayoutsPassBase<AssignLayouts> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel) || failed(LayoutAssigner(*kernel).run()))
      signalPassFailure();
  }
};
} // namespace
