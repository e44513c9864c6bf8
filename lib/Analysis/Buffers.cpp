//===- Buffers.cpp - What is known of a plan's buffers --------------------===//

#include "heddle/Analysis/Buffers.h"

using namespace mlir;
using namespace heddle;
using graph::Size;

bool heddle::isDense(ArrayRef<Size> shape, ArrayRef<Size> strides) {
  if (llvm::is_contained(shape, 0))
    return true;
  auto left = llvm::filter_to_vector(
      llvm::seq(shape.size()), [&](size_t dim) { return shape[dim] != 1; });
  for (Size next = 1; !left.empty();) {
    auto *dim =
        llvm::find_if(left, [&](size_t dim) { return strides[dim] == next; });
    if (dim == left.end())
      return false;
    next = next * shape[*dim];
    left.erase(dim);
  }
  return true;
}

int64_t heddle::estimate(const Size &size, func::FuncOp plan) {
  return estimate(size, graph::getTypicalValues(plan));
}

int64_t heddle::estimate(const Size &size, ArrayRef<int64_t> symbols) {
  return std::clamp<int64_t>(size.evaluate(symbols), 0, int64_t{1} << 40);
}

bool heddle::isTemporary(Value buffer) {
  return buffer.getDefiningOp<plan::AllocOp>() &&
         llvm::none_of(buffer.getUsers(), llvm::IsaPred<func::ReturnOp>);
}

static auto getSteps(func::FuncOp plan) {
  return llvm::make_filter_range(plan.front(), plan::isStep);
}

/// When each step may be running. One on another stream may start after the
/// last step of stream 0 that it has waited for, and end just before the
/// first that waits for it.
static SmallVector<Lifetime> findSpans(func::FuncOp plan) {
  struct Stream {
    unsigned start = 0;
    /// Its steps, and how many of them stream 0 has waited for.
    SmallVector<unsigned> steps;
    size_t awaited = 0;
  };
  DenseMap<uint64_t, Stream> streams;
  DenseMap<Value, size_t> recorded;
  SmallVector<Lifetime> spans;
  unsigned count = llvm::range_size(getSteps(plan));
  for (Operation &op : plan.getOps()) {
    unsigned now = spans.size();
    if (plan::isStep(op)) {
      auto launch = dyn_cast<plan::LaunchOp>(op);
      unsigned number = launch ? launch.getStream() : 0;
      Stream &stream = streams[number];
      stream.steps.push_back(now);
      spans.push_back(number ? Lifetime{stream.start, count}
                             : Lifetime{now, now + 1});
    } else if (auto record = dyn_cast<plan::RecordOp>(op)) {
      recorded[record] = streams[record.getStream()].steps.size();
    } else if (auto wait = dyn_cast<plan::WaitOp>(op)) {
      auto record = wait.getEvent().getDefiningOp<plan::RecordOp>();
      size_t done = recorded.lookup(wait.getEvent());
      if (done && record.getStream() == 0) {
        unsigned start = streams[0].steps[done - 1] + 1;
        Stream &stream = streams[wait.getStream()];
        stream.start = std::max(stream.start, start);
      } else if (done && wait.getStream() == 0) {
        for (Stream &stream = streams[record.getStream()];
             stream.awaited < done; ++stream.awaited)
          spans[stream.steps[stream.awaited]].end = now;
      }
    }
  }
  return spans;
}

llvm::MapVector<Value, Lifetime> heddle::findLifetimes(func::FuncOp plan) {
  llvm::MapVector<Value, Lifetime> lifetimes;
  for (auto [step, span] : llvm::zip(getSteps(plan), findSpans(plan)))
    for (plan::Touch touch : plan::getTouches(&step)) {
      Lifetime &life =
          lifetimes.try_emplace(touch.window.getBuffer(), span).first->second;
      life = {std::min(life.begin, span.begin), std::max(life.end, span.end)};
    }
  return lifetimes;
}

int64_t heddle::estimateSlot(Value buffer, func::FuncOp plan) {
  return static_cast<int64_t>(llvm::alignTo(
      estimate(plan::getBytes(buffer), plan), plan::kArenaAlignment));
}

llvm::SmallMapVector<StringRef, int64_t, 2>
heddle::measureArenas(func::FuncOp plan, ArrayRef<int64_t> symbols) {
  DenseMap<Value, int64_t> ends;
  llvm::SmallMapVector<StringRef, int64_t, 2> arenas;
  for (auto slot : plan.getOps<plan::SlotOp>()) {
    int64_t start = 0;
    for (Value lower : slot.getAbove())
      start = std::max(start, ends[lower]);
    ends[slot] = static_cast<int64_t>(
        llvm::alignTo(start + estimate(plan::getBytes(slot), symbols),
                      plan::kArenaAlignment));
    int64_t &arena = arenas[plan::getMemory(slot)];
    arena = std::max(arena, ends[slot]);
  }
  return arenas;
}
