//===- AssignStreams.cpp - Run small launches beside others ---------------===//

#include "heddle/Analysis/Buffers.h"
#include "heddle/Transforms/Plan/Passes.h"

#include "llvm/ADT/StringSet.h"

namespace heddle {
#define GEN_PASS_DEF_ASSIGNSTREAMSPASS
#include "heddle/Transforms/Plan/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

/// A launch of at most so many blocks and bytes leaves most of any GPU idle,
/// and keeps little memory from being used again.
constexpr int64_t kSmallBlocks = 32, kSmallBytes = 4 << 20;
/// The steps that may pass one on the second stream.
constexpr unsigned kMaxLead = 8;

namespace {
/// The buffers that some launches touch.
class Accesses {
public:
  void add(plan::LaunchOp launch) {
    for (plan::Touch touch : plan::getTouches(launch))
      isWritten[touch.window.getBuffer()] |= touch.isWritten;
  }

  bool conflictWith(Operation *step) const {
    return llvm::any_of(plan::getTouches(step), [&](plan::Touch touch) {
      auto found = isWritten.find(touch.window.getBuffer());
      return found != isWritten.end() && (found->second || touch.isWritten);
    });
  }

  bool empty() const { return isWritten.empty(); }

private:
  llvm::SmallDenseMap<Value, bool> isWritten;
};
} // namespace

static bool isSmall(plan::LaunchOp launch, func::FuncOp plan) {
  int64_t bytes = 0;
  for (Value input : launch.getInputs())
    if (auto window = input.getDefiningOp<plan::WindowOp>())
      bytes += estimate(plan::getBytes(window.getBuffer()), plan);
  return bytes > 0 && bytes <= kSmallBytes &&
         estimate(graph::product(launch.getGrid()), plan) <= kSmallBlocks;
}

/// What kernels say comes out in the plan's order, and a grid that
/// synchronizes needs the GPU to itself.
static bool mustRunAlone(ModuleOp kernel) {
  return plan::speaks(kernel) ||
         kernel.walk([](tile::GridSyncOp) { return WalkResult::interrupt(); })
             .wasInterrupted();
}

/// Makes `stream` wait for the other one, just before `step`.
static void waitForOther(Operation *step, unsigned stream) {
  ImplicitLocOpBuilder b(step->getLoc(), step);
  plan::WaitOp::create(b,
                       plan::RecordOp::create(
                           b, plan::EventType::get(b.getContext()), 1 - stream),
                       stream);
}

namespace {
struct AssignStreams : heddle::impl::AssignStreamsPassBase<AssignStreams> {
  void runOnOperation() override {
    func::FuncOp plan = graph::getFunction(getOperation());
    if (!plan)
      return;
    llvm::StringSet<> loners;
    for (auto kernel : getOperation().getOps<ModuleOp>())
      if (mustRunAlone(kernel))
        loners.insert(kernel.getSymName().value_or(""));
    auto canPass = [&](const Accesses &pending, Operation *step) {
      auto launch = dyn_cast<plan::LaunchOp>(step);
      return !(launch && loners.contains(launch.getKernel())) &&
             !pending.conflictWith(step);
    };

    auto steps = llvm::to_vector(llvm::make_pointer_range(
        llvm::make_filter_range(plan.front(), plan::isStep)));
    auto getDeviceLaunch = [&](size_t index) {
      auto launch = dyn_cast_if_present<plan::LaunchOp>(
          index < steps.size() ? steps[index] : nullptr);
      return launch && !launch.getHost() ? launch : plan::LaunchOp();
    };
    Accesses pending;
    size_t oldest = 0;
    for (auto [index, step] : llvm::enumerate(steps)) {
      if (!pending.empty() &&
          (index - oldest > kMaxLead || !canPass(pending, step))) {
        waitForOther(step, 0);
        pending = {};
      }
      // Of a run of small launches, every other one moves.
      plan::LaunchOp previous = getDeviceLaunch(index - 1),
                     launch = getDeviceLaunch(index),
                     next = getDeviceLaunch(index + 1);
      if (!launch || !next || !isSmall(launch, plan) ||
          loners.contains(launch.getKernel()) ||
          (previous && previous.getStream() != 0))
        continue;
      Accesses moved = pending;
      moved.add(launch);
      if (!canPass(moved, next))
        continue;
      waitForOther(launch, 1);
      launch.setStream(1);
      oldest = pending.empty() ? index : oldest;
      pending = std::move(moved);
    }
  }
};
} // namespace
