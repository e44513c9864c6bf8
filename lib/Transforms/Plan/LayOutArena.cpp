//===- LayOutArena.cpp - Give each temporary a slot in an arena -----------===//

#include "Packing.h"

#include "heddle/Transforms/Plan/Passes.h"

#include "llvm/ADT/SetVector.h"

#include <map>

namespace heddle {
#define GEN_PASS_DEF_LAYOUTARENAPASS
#include "heddle/Transforms/Plan/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

namespace {
/// The topmost slot at each time.
class Tops {
public:
  /// Those during `lifetime`. All else that is in use then lies below them.
  SmallVector<Value> getDuring(Lifetime lifetime) const {
    llvm::SmallSetVector<Value, 4> slots;
    for (Value slot : llvm::make_second_range(
             llvm::make_range(std::prev(from.upper_bound(lifetime.begin)),
                              from.lower_bound(lifetime.end))))
      if (slot)
        slots.insert(slot);
    return slots.takeVector();
  }

  void cover(Lifetime lifetime, Value slot) {
    from.emplace(lifetime.end,
                 std::prev(from.upper_bound(lifetime.end))->second);
    from.erase(from.lower_bound(lifetime.begin), from.find(lifetime.end));
    from.emplace(lifetime.begin, slot);
  }

private:
  std::map<unsigned, Value> from{{0, Value()}};
};

/// The temporaries of one memory.
struct Arena {
  SmallVector<plan::AllocOp> buffers;
  SmallVector<Parcel> parcels;

  void layOut(OpBuilder &builder) {
    Tops tops;
    for (unsigned index : orderForPacking(parcels)) {
      plan::AllocOp buffer = buffers[index];
      Lifetime lifetime = parcels[index].lifetime;
      Value slot = plan::SlotOp::create(
          builder, buffer.getLoc(), buffer.getType(), tops.getDuring(lifetime),
          buffer.getMemoryAttr());
      tops.cover(lifetime, slot);
      buffer.replaceAllUsesWith(slot);
    }
  }
};

struct LayOutArena : heddle::impl::LayOutArenaPassBase<LayOutArena> {
  void runOnOperation() override {
    func::FuncOp plan = graph::getFunction(getOperation());
    if (!plan || plan.isExternal())
      return;
    llvm::MapVector<StringRef, Arena> arenas;
    for (auto [buffer, lifetime] : findLifetimes(plan)) {
      if (!isTemporary(buffer))
        continue;
      Arena &arena = arenas[plan::getMemory(buffer)];
      arena.buffers.push_back(buffer.getDefiningOp<plan::AllocOp>());
      arena.parcels.push_back({lifetime, estimateSlot(buffer, plan)});
    }

    auto builder = OpBuilder::atBlockBegin(&plan.front());
    for (Arena &arena : llvm::make_second_range(arenas))
      arena.layOut(builder);
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(plan.front())))
      if (isOpTriviallyDead(&op))
        op.erase();
  }
};
} // namespace
