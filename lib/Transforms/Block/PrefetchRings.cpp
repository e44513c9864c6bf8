//===- PrefetchRings.cpp - Fill a loop's rings ahead ----------------------===//
//
// With S slots, iteration i multiplies slot i % S and fills the slot of
// iteration i + max(S - 1, 1):
//
//   start the loads;  the loop's own body;  barrier, if S is 1;
//   put what waited in registers;  commit;  land;  barrier
//
//===----------------------------------------------------------------------===//

#include "heddle/Analysis/BlockKernel.h"
#include "heddle/Analysis/Interior.h"
#include "heddle/Analysis/ProducerSlice.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Transforms/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_PREFETCHRINGSPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;
using Values = Emitter::Values;

/// The registers that a stage may wait in, counting one for each address.
constexpr size_t kMaxStageRegisters = 64;
/// The steady loop counts in 32 bits, and leaves any more to the other.
constexpr int64_t kMaxSteadyTrips = int64_t{1} << 30;

namespace {
/// How a tile reaches its slot.
enum class Route : uint8_t {
  Direct,
  /// It is loaded when the iteration starts, and put when it ends.
  Registers,
  /// Threads copy it bit by bit when the iteration ends.
  Late,
};

struct Fill {
  block::CopyInOp copy;
  Route route;
  /// For the route through registers.
  RankedTensorType tile;
  /// The dimensions of the view along which the window moves, each with its
  /// advance. Only a steady loop has them.
  SmallVector<std::pair<int32_t, int64_t>, 1> moves;
};

/// The iteration that is to be filled next.
struct Cursor {
  /// Whether the loop has that iteration.
  Value exists;
  /// The loop's counter and those of its variables that the copies depend on.
  Values variables;
};

/// One iteration's windows, in the order of the fills.
struct Window {
  Value view, fill;
  Values offsets;
};

class Prefetcher {
public:
  Prefetcher(const BlockKernel &kernel, const MemoryUses &memory,
             scf::ForOp loop)
      : kernel(kernel), loop(loop), slice(memory), b(loop) {}

  LogicalResult run() {
    for (auto copy : loop.getOps<block::CopyInOp>()) {
      if (!isProtocol(*copy))
        continue;
      auto ring = copy.getRing().getDefiningOp<block::RingOp>();
      if (!ring || !slice.add(copy))
        return copy.emitOpError("depends on what cannot be computed ahead");
      slots = ring.getSlots().value_or(1);
      fills.push_back(chooseRoute(copy));
    }
    if (fills.empty())
      return success();
    ahead = std::max<int64_t>(slots - 1, 1);
    Cursor cursor{willRun(b, loop), {loop.getLowerBound()}};
    variables = {loop.getInductionVar()};
    for (auto [variable, initial] :
         llvm::zip_equal(loop.getRegionIterArgs(), loop.getInitArgs())) {
      if (slice.contains(variable)) {
        variables.push_back(variable);
        cursor.variables.push_back(initial);
      }
    }

    for (int64_t slot : llvm::seq(ahead))
      emitStage(locate(cursor), b.i32(slot), [] {});
    block::LandOp::create(b, ahead - 1);
    block::BarrierOp::create(b);
    Values carried(loop.getInitArgs());
    Value first = loop.getLowerBound();
    Value slot = b.i32(0);
    if (canRunSteadily())
      emitSteadyLoop(first, slot, cursor, carried);
    loop.replaceAllUsesWith(emitLoop(first, slot, cursor, carried));
    // The last copies were for no iteration, but they still write zeros.
    if (ahead > 1) {
      block::LandOp::create(b, 0);
      block::BarrierOp::create(b);
    }
    loop.erase();
    return success();
  }

private:
  Fill chooseRoute(block::CopyInOp copy) {
    if (copy.getEngine() && slots > 1)
      return {copy, Route::Direct, {}, {}};
    if (copy.getEngine())
      explain(copy, "it goes through registers, as there is only one stage");
    block::BufferType buffer = copy.getBufferType();
    WindowFacts facts(copy);
    unsigned inner = facts.innerDim.value_or(buffer.getInnerDim());
    auto vector = static_cast<unsigned>(
        facts.startsAligned && facts.endsAligned
            ? std::gcd(facts.vector, buffer.getShape()[inner])
            : 1);
    layout::Layout layout = kernel.getCopyLayout(buffer, inner, vector);
    size_t width = std::min(vector, layout.runInThread(inner));
    size_t registers =
        layout.liveRegisters(buffer.getShape()).size() / width *
        (llvm::divideCeil(width * tile::getElementBytes(buffer.getTile()), 4) +
         1);
    if (staged + registers > kMaxStageRegisters)
      return {copy, Route::Late, {}, {}};
    staged += registers;
    return {copy,
            Route::Registers,
            layout::withLayout(buffer.getTile(), layout),
            {}};
  }

  //===--------------------------------------------------------------------===//
  // One iteration
  //===--------------------------------------------------------------------===//

  /// Whether `op` works one of the loop's own rings. The first copies of an
  /// inner loop stand beside them.
  bool isProtocol(Operation &op) {
    return isa<block::AcquireOp, block::CopyInOp, block::CommitOp,
               block::WaitOp, block::ReleaseOp>(op) &&
           loop.isDefinedOutsideOfLoop(op.getOperand(0));
  }

  /// The windows at `cursor`, which moves on. Those of an iteration that does
  /// not exist are empty.
  SmallVector<Window> locate(Cursor &cursor) {
    SliceCopier copier(slice, b);
    for (auto [variable, value] : llvm::zip_equal(variables, cursor.variables))
      copier.bind(variable, value);
    for (Operation &op : loop.getBody()->without_terminator())
      if (!isProtocol(op))
        copier.visit(&op);
    auto lookup = [&](Value value) {
      return value ? copier.lookup(value) : value;
    };

    SmallVector<Window> windows;
    for (Fill &fill : fills) {
      block::CopyInOp copy = fill.copy;
      Value view = lookup(copy.getView());
      // Narrowing the outer dimension cuts no vector.
      WindowFacts facts(copy);
      if (!matchPattern(cursor.exists, m_One()))
        view = tile::NarrowOp::create(
            b, view.getType(), view,
            copy.getDims()[1 - facts.innerDim.value_or(1)], b.i64(0),
            b.select(cursor.exists, b.i64(std::numeric_limits<int64_t>::max()),
                     b.i64(0)));
      windows.push_back({view, lookup(copy.getFill()),
                         llvm::map_to_vector<6>(copy.getOffsets(), lookup)});
    }
    Value &counter = cursor.variables.front();
    cursor.exists =
        b.bitAnd(cursor.exists,
                 b.ult(loop.getStep(), b.sub(loop.getUpperBound(), counter)));
    counter = b.add(counter, loop.getStep());
    for (auto [variable, value] :
         llvm::drop_begin(llvm::zip_equal(variables, cursor.variables)))
      value = lookup(
          loop.getTiedLoopYieldedValue(cast<BlockArgument>(variable))->get());
    return windows;
  }

  /// Fills `slot` from `windows`, with `meanwhile` in between.
  void emitStage(ArrayRef<Window> windows, Value slot,
                 function_ref<void()> meanwhile, bool isSteady = false) {
    auto annotate = [&](Operation *op, const Fill &fill) {
      op->setDiscardableAttrs(fill.copy->getDiscardableAttrDictionary());
      if (isSteady)
        op->setAttr(attr::kInside, b.getDenseI32ArrayAttr(llvm::to_vector(
                                       llvm::make_first_range(fill.moves))));
    };
    auto copyAll = [&](Route route) {
      for (auto [fill, window] : llvm::zip_equal(fills, windows))
        if (block::CopyInOp copy = fill.copy; fill.route == route)
          annotate(block::CopyInOp::create(
                       b, copy.getLoc(), copy.getRing(), slot, copy.getIndex(),
                       window.view, window.offsets, window.fill, copy.getDims(),
                       route == Route::Direct, route == Route::Late),
                   fill);
    };
    // With a stage to spare, direct copies let the operands' reads go first.
    if (ahead == 1)
      copyAll(Route::Direct);
    SmallVector<std::pair<block::CopyInOp, tile::LoadOp>> loads;
    for (auto [fill, window] : llvm::zip_equal(fills, windows)) {
      if (fill.route != Route::Registers)
        continue;
      loads.emplace_back(
          fill.copy, tile::LoadOp::create(b, fill.copy.getLoc(), fill.tile,
                                          window.view, window.offsets, Value(),
                                          window.fill, fill.copy.getDims()));
      annotate(loads.back().second, fill);
    }
    meanwhile();
    if (ahead > 1)
      copyAll(Route::Direct);
    for (auto [copy, load] : loads)
      block::PutOp::create(b, copy.getLoc(), load, copy.getRing(), slot,
                           copy.getIndex());
    copyAll(Route::Late);
    block::CommitOp::create(b, fills.front().copy.getRing(), slot);
  }

  Value advance(Value slot, int64_t count) {
    if (std::optional<int64_t> known = getConstantIntValue(slot))
      return b.i32((*known + count) % slots);
    Value next = b.add(slot, count);
    return b.select(b.slt(next, slots), next, b.sub(next, slots));
  }

  /// Multiplies `slot`, and fills another from `cursor`. All three move on.
  void emitIteration(Value counter, Value &slot, Cursor &cursor,
                     Values &carried, bool isSteady) {
    bool takesTurns = isSteady && alternates;
    auto body = [&] {
      IRMapping copies;
      copies.map(loop.getInductionVar(), counter);
      copies.map(loop.getRegionIterArgs(), carried);
      if (takesTurns)
        block::TurnOp::create(b, block::TurnKind::Take);
      for (Operation &op : loop.getBody()->without_terminator()) {
        if (isa<block::WaitOp>(op))
          copies.map(op.getResult(0), slot);
        else if (!isProtocol(op))
          b.clone(op, copies);
      }
      carried =
          llvm::map_to_vector<6>(loop.getYieldedValues(), [&](Value value) {
            return copies.lookupOrDefault(value);
          });
      if (slots == 1 && !takesTurns)
        block::BarrierOp::create(b);
    };
    SmallVector<Window> windows = locate(cursor);
    emitStage(windows, advance(slot, ahead), body, isSteady);
    block::LandOp::create(b, ahead - 1);
    if (takesTurns)
      block::TurnOp::create(b, block::TurnKind::Pass);
    else
      block::BarrierOp::create(b);
    slot = advance(slot, 1);
  }

  //===--------------------------------------------------------------------===//
  // The loops
  //===--------------------------------------------------------------------===//

  /// The iterations from `first` on, with all their checks.
  ValueRange emitLoop(Value first, Value slot, const Cursor &cursor,
                      ValueRange carried) {
    Values initial(carried);
    llvm::append_values(initial, slot, cursor.exists);
    llvm::append_range(initial, llvm::drop_begin(cursor.variables));
    auto rest = scf::ForOp::create(
        b, first, loop.getUpperBound(), loop.getStep(), initial,
        [](OpBuilder &, Location, Value, ValueRange) {}, loop.getUnsignedCmp());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(rest.getBody());
    ValueRange state = rest.getRegionIterArgs().drop_front(carried.size());
    Values next(rest.getRegionIterArgs().take_front(carried.size()));
    Value counter = rest.getInductionVar();
    slot = slots == 1 ? slot : state[0];
    Cursor inside{state[1], {b.add(counter, b.mul(loop.getStep(), ahead))}};
    llvm::append_range(inside.variables, state.drop_front(2));
    emitIteration(counter, slot, inside, next, /*isSteady=*/false);
    llvm::append_values(next, slot, inside.exists);
    llvm::append_range(next, llvm::drop_begin(inside.variables));
    scf::YieldOp::create(b, next);
    return rest.getResults().take_front(carried.size());
  }

  /// Whether the loop only decodes and multiplies what it loads, from windows
  /// that move evenly. Elsewhere the checks are too small a part to be worth a
  /// copy of it.
  bool canRunSteadily() {
    size_t dots = 0;
    bool decodes =
        llvm::any_of(loop.getOps<block::ReadOp>(), [](block::ReadOp read) {
          return read.getSource().getDefiningOp<block::SlotOp>() != nullptr;
        });
    for (Operation &op : loop.getBody()->without_terminator()) {
      auto dot = dyn_cast<block::DotOp>(op);
      if (dot && dot.getInstruction())
        ++dots;
      else if (decodes ? op.getNumRegions() > 0
                       : !isProtocol(op) &&
                             (!isPure(&op) ||
                              llvm::any_of(op.getResults(), tile::isTile)))
        return false;
    }
    for (Fill &fill : fills) {
      if (fill.route == Route::Late ||
          getAdvance(loop, fill.copy.getView()) != 0)
        return false;
      for (auto [dim, offset] : llvm::enumerate(fill.copy.getOffsets())) {
        std::optional<int64_t> advance = getAdvance(loop, offset);
        if (!advance)
          return false;
        if (*advance > 0)
          fill.moves.emplace_back(dim, *advance);
      }
    }
    alternates =
        dots == 1 && !decodes && kernel.warps == kernel.gpu.alternatingWarps;
    return variables.size() == 1 &&
           loop.getInductionVar().getType().isInteger(64);
  }

  /// For how many iterations from `cursor` on the windows lie inside.
  Value countSteadyTrips(Cursor cursor) {
    Value left =
        b.sub(b.sub(loop.getUpperBound(), cursor.variables.front()), 1);
    Value trips = arith::MinUIOp::create(b, b.udiv(left, loop.getStep()),
                                         b.i64(kMaxSteadyTrips));
    trips = b.select(cursor.exists, b.add(trips, 1), b.i64(0));
    cursor.exists = b.i1(true);
    SmallVector<Window> windows = locate(cursor);
    for (auto [fill, window] : llvm::zip_equal(fills, windows)) {
      ArrayRef<int32_t> dims = fill.copy.getDims();
      for (auto [dim, advance] : fill.moves) {
        const int32_t *along = llvm::find(dims, dim);
        int64_t extent =
            along == dims.end()
                ? 1
                : fill.copy.getBufferType().getShape()[along - dims.begin()];
        trips =
            b.smin(trips, countInterior(b, window.view, dim,
                                        window.offsets[dim], extent, advance));
      }
    }
    return trips;
  }

  /// The first iterations, whose copies need no check that changes.
  void emitSteadyLoop(Value &first, Value &slot, Cursor &cursor,
                      Values &carried) {
    // Two slots take turns in one body, so that their addresses are constants.
    int64_t unroll = slots == 2 ? 2 : 1;
    Value trips = b.bitAnd(countSteadyTrips(cursor), -unroll);
    auto getCounter = [&](Value trip, int64_t later) {
      return b.add(loop.getLowerBound(),
                   b.mul(b.add(b.resize(trip, 64), later), loop.getStep()));
    };
    if (alternates)
      block::TurnOp::create(b, block::TurnKind::Open);
    carried.push_back(slot);
    carried =
        b.loop(b.i32(0), b.resize(trips, 32), unroll, carried,
               [&](Value trip, ValueRange state) {
                 Values next(state.drop_back());
                 Value current = slots == unroll ? b.i32(0) : state.back();
                 for (int64_t later : llvm::seq(unroll)) {
                   Cursor inside{b.i1(true), {getCounter(trip, later + ahead)}};
                   emitIteration(getCounter(trip, later), current, inside, next,
                                 /*isSteady=*/true);
                 }
                 next.push_back(current);
                 return next;
               });
    if (alternates)
      block::TurnOp::create(b, block::TurnKind::Close);
    Value last = carried.pop_back_val();
    slot = slots == unroll ? slot : last;
    first = getCounter(trips, 0);
    Value left = b.sub(loop.getUpperBound(), cursor.variables.front());
    cursor.exists =
        b.bitAnd(cursor.exists,
                 b.eq(b.ult(b.udiv(b.sub(left, 1), loop.getStep()), trips), 0));
  }

  const BlockKernel &kernel;
  scf::ForOp loop;
  ProducerSlice slice;
  Emitter b;
  SmallVector<Fill> fills;
  /// The loop's block arguments that a cursor holds.
  Values variables;
  int64_t slots = 1, ahead = 1;
  /// The registers that the fills so far wait in.
  size_t staged = 0;
  bool alternates = false;
};

struct PrefetchRings : heddle::impl::PrefetchRingsPassBase<PrefetchRings> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel))
      return signalPassFailure();
    MemoryUses memory(kernel->function);
    if (kernel->function
            .walk([&](scf::ForOp loop) -> WalkResult {
              return Prefetcher(*kernel, memory, loop).run();
            })
            .wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
