//===- TileToLoops.cpp - Lower a kernel for the CPU -----------------------===//

#include "Sweep.h"

#include "heddle/Analysis/Views.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Target/Passes.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace heddle {
#define GEN_PASS_DEF_CONVERTTILETOLOOPSPASS
#include "heddle/Target/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

using namespace heddle::cpu;
using tile::isTile;

namespace {
/// Walks a kernel and builds its host function. Control flow keeps its form: it
/// carries scalars as they are, and tiles in buffers.
class KernelLowering {
public:
  explicit KernelLowering(LoopEmitter &b) : b(b) {}

  void lowerArguments(func::FuncOp kernel, Value words) {
    int64_t offset = 0;
    auto next = [&]() -> Value {
      return LLVM::LoadOp::create(
          b, b.getI64Type(),
          b.advance(words, std::exchange(offset, offset + 8)));
    };
    for (Value argument : kernel.getArguments()) {
      if (isa<tile::ViewType>(argument.getType()))
        b.views[argument] = ViewValues::fromWords(b, argument, next);
      else
        b.scalars.map(argument, scalarFromWord(b, next(), argument.getType()));
    }
    if (kernel->getParentOp()->hasAttr(attr::kSyncsGrid))
      gate = b.views.at(kernel.getArguments().back()).address;
    for (Value &size : gridSizes)
      size = next();
  }

  void lowerBody(Block &block) {
    llvm::SaveAndRestore unfetched(b.unfetched, {});
    llvm::append_range(b.unfetched, block.getOps<tile::StoreOp>());
    if (!canSweep(b, block))
      return lowerAll(block.without_terminator());
    auto those = [&](bool areOnTiles) {
      return llvm::make_filter_range(
          block.without_terminator(),
          [=](Operation &op) { return isOnTiles(op) == areOnTiles; });
    };
    lowerAll(those(false));
    sweep(b, block, [&] { lowerAll(those(true)); });
  }

private:
  void lowerAll(auto ops) {
    for (Operation &op : ops) {
      b.setLoc(op.getLoc());
      if (!b.done.contains(&op))
        lower(&op);
      b.finish(&op);
    }
  }

  void lower(Operation *op) {
    if (getAccessedView(op))
      return lowerAccess(b, op);
    auto scalar = [&](Value value) { return b.scalars.lookup(value); };
    auto define = [&](Value value) { b.scalars.map(op->getResult(0), value); };
    TypeSwitch<Operation *>(op)
        .Case<scf::ForOp, scf::WhileOp, scf::IfOp>([&](auto op) { lower(op); })
        .Case([&](tile::DotOp dot) { lowerDot(b, dot); })
        .Case([&](tile::ReduceOp reduce) { lowerReduce(b, reduce); })
        .Case([&](tile::GridSyncOp) { waitAtGate(); })
        .Case([&](tile::BlockIdOp id) { define(b.blockIds[id.getAxis()]); })
        .Case([&](tile::GridSizeOp size) { define(gridSizes[size.getAxis()]); })
        .Case([&](tile::DimOp dim) {
          define(b.views.at(dim.getView()).dims[dim.getDim()].extent);
        })
        .Case([&](tile::NarrowOp narrow) {
          ViewValues view =
              b.views.at(narrow.getView())
                  .narrow(b, narrow.getDim(), scalar(narrow.getLower()),
                          scalar(narrow.getUpper()));
          b.views[narrow] = view;
        })
        .Case([&](tile::ItemOp item) {
          Position origin;
          origin.index.assign(item.getSource().getType().getRank(), b.i64(0));
          define(b.extract(b.evaluate(item.getSource(), origin), 0));
        })
        .Default([&](Operation *) {
          if (!isTile(op->getResult(0)))
            b.clone(*op, b.scalars);
          else if (!b.fusion.isFused(op->getResult(0)))
            storeTile(b, op->getResult(0));
        });
  }

  /// The gate starts with the function that waits there.
  void waitAtGate() {
    Value self = b.toPointer(gate);
    Type pointer = self.getType();
    auto type = LLVM::LLVMFunctionType::get(
        LLVM::LLVMVoidType::get(b.getContext()), pointer);
    LLVM::CallOp::create(b, type,
                         {LLVM::LoadOp::create(b, pointer, self), self});
  }

  /// Copies the tiles among `values` to the buffers of `targets`, and returns
  /// the scalars.
  Emitter::Values pass(ValueRange values, ValueRange targets) {
    Emitter::Values scalars;
    for (auto [value, target] : llvm::zip_equal(values, targets)) {
      if (!isTile(value))
        scalars.push_back(b.scalars.lookup(value));
      else if (b.fusion.isFused(value) ||
               b.buffers.at(value).pointer != b.buffers.at(target).pointer)
        copy(b, {value}, b.buffers.at(target));
    }
    return scalars;
  }

  /// Maps the scalars among `values` to the first of `lowered`; returns the
  /// rest.
  ValueRange receive(ValueRange values, ValueRange lowered) {
    for (Value value : llvm::make_filter_range(values, std::not_fn(isTile))) {
      b.scalars.map(value, lowered.front());
      lowered = lowered.drop_front();
    }
    return lowered;
  }

  /// Lowers `block`, whose terminator hands `values` to `targets`.
  Emitter::Values lowerExit(Block &block, ValueRange values,
                            ValueRange targets) {
    lowerBody(block);
    Emitter::Values scalars = pass(values, targets);
    b.finish(block.getTerminator());
    return scalars;
  }

  void lower(scf::IfOp branch) {
    for (Value result : llvm::make_filter_range(branch.getResults(), isTile))
      b.getResultBuffer(result);
    auto side = [&](Block *block) {
      return [&, block] {
        return block ? lowerExit(*block, block->getTerminator()->getOperands(),
                                 branch.getResults())
                     : Emitter::Values();
      };
    };
    receive(branch.getResults(),
            b.choose(b.scalars.lookup(branch.getCondition()),
                     side(branch.thenBlock()), side(branch.elseBlock())));
  }

  void lower(scf::WhileOp loop) {
    for (Value argument :
         llvm::make_filter_range(loop.getBeforeArguments(), isTile))
      b.buffers[argument] = b.allocate(argument.getType());
    SmallVector<Type> types;
    for (auto [result, argument] :
         llvm::zip_equal(loop.getResults(), loop.getAfterArguments())) {
      if (isTile(result))
        b.buffers[argument] = b.getResultBuffer(result);
      else
        types.push_back(result.getType());
    }
    auto lowered = scf::WhileOp::create(
        b, types, pass(loop.getInits(), loop.getBeforeArguments()), nullptr,
        nullptr);

    b.setInsertionPointToStart(lowered.getBeforeBody());
    receive(loop.getBeforeArguments(), lowered.getBeforeArguments());
    scf::ConditionOp exit = loop.getConditionOp();
    Emitter::Values scalars =
        lowerExit(*loop.getBeforeBody(), exit.getArgs(), loop.getResults());
    scf::ConditionOp::create(b, b.scalars.lookup(exit.getCondition()), scalars);

    b.setInsertionPointToStart(lowered.getAfterBody());
    receive(loop.getAfterArguments(), lowered.getAfterArguments());
    scf::YieldOp::create(b, lowerExit(*loop.getAfterBody(),
                                      loop.getYieldOp().getOperands(),
                                      loop.getBeforeArguments()));

    b.setInsertionPointAfter(lowered);
    receive(loop.getResults(), lowered.getResults());
    for (Value argument :
         llvm::make_filter_range(loop.getBeforeArguments(), isTile))
      b.free(b.buffers.at(argument));
  }

  /// A carried tile that cannot be updated in place has two buffers, which
  /// trade places every iteration: the body reads one and writes the other. The
  /// second is known by the loop's result until the loop ends.
  void lower(scf::ForOp loop) {
    SmallVector<Value> tiles;
    for (auto [result, argument] :
         llvm::zip_equal(loop.getResults(), loop.getRegionIterArgs())) {
      if (!isTile(result))
        continue;
      if (b.fusion.canOverwrite(argument,
                                *loop.getTiedLoopYieldedValue(argument))) {
        Buffer buffer = b.buffers[argument] = b.allocate(argument.getType());
        b.freeAfterLastRead(result, b.buffers[result] = buffer);
        continue;
      }
      for (Value holder : {Value(argument), Value(result)}) {
        tiles.push_back(holder);
        b.freeAfterLastRead(result,
                            b.buffers[holder] = b.allocate(holder.getType()));
      }
    }
    Emitter::Values initial =
        pass(loop.getInitArgs(), loop.getRegionIterArgs());
    for (Value tile : tiles)
      initial.push_back(b.buffers.at(tile).pointer);
    auto lowered = scf::ForOp::create(
        b, b.scalars.lookup(loop.getLowerBound()),
        b.scalars.lookup(loop.getUpperBound()),
        b.scalars.lookup(loop.getStep()), initial,
        [](OpBuilder &, Location, Value, ValueRange) {}, loop.getUnsignedCmp());

    b.setInsertionPointToStart(lowered.getBody());
    b.scalars.map(loop.getInductionVar(), lowered.getInductionVar());
    ValueRange pointers =
        receive(loop.getRegionIterArgs(), lowered.getRegionIterArgs());
    for (auto [tile, pointer] : llvm::zip_equal(tiles, pointers))
      b.buffers[tile].pointer = pointer;
    // A dot, above all, writes the next iteration's buffer directly.
    for (auto [next, result] :
         llvm::zip_equal(loop.getYieldedValues(), loop.getResults())) {
      Operation *op = next.getDefiningOp();
      if (isTile(next) && op && op->getParentOp() == loop &&
          !isa<scf::ForOp>(op))
        b.buffers.try_emplace(next, Buffer(b.buffers.at(result)));
    }
    Emitter::Values next =
        lowerExit(*loop.getBody(), loop.getYieldedValues(), loop.getResults());
    for (size_t index : llvm::seq(pointers.size()))
      next.push_back(pointers[index ^ 1]);
    scf::YieldOp::create(b, next);

    b.setInsertionPointAfter(lowered);
    pointers = receive(loop.getResults(), lowered.getResults());
    for (size_t index = 0; index < tiles.size(); index += 2)
      b.buffers[tiles[index + 1]].pointer = pointers[index];
  }

  LoopEmitter &b;
  std::array<Value, 3> gridSizes;
  Value gate;
};

struct ConvertTileToLoops
    : heddle::impl::ConvertTileToLoopsPassBase<ConvertTileToLoops> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<func::FuncOp> kernel = getKernel(getOperation());
    if (failed(kernel))
      return signalPassFailure();
    OpBuilder builder(*kernel);
    Type pointer = LLVM::LLVMPointerType::get(&getContext());
    Type word = builder.getI64Type();
    auto host = func::FuncOp::create(
        builder, kernel->getLoc(), kernel->getSymName(),
        builder.getFunctionType({pointer, word, word, word, pointer}, {}));
    Block *entry = host.addEntryBlock();

    LoopEmitter b(*kernel, entry, entry->getArguments().back(), lanes,
                  registers);
    llvm::copy(entry->getArguments().slice(1, 3), b.blockIds.begin());
    KernelLowering lowering(b);
    lowering.lowerArguments(*kernel, entry->getArgument(0));
    lowering.lowerBody(kernel->front());
    func::ReturnOp::create(b);
    setCount(getOperation(), attr::kScratchBytes, b.getScratchBytes());
    kernel->erase();
  }
};
} // namespace
