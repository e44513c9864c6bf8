//===- StreamChunks.cpp - Run the host's maps on memory that is not its ---===//
//
// Until now such a launch has used files and the device's memory as if they
// were the host's, so that its maps fused and its updates came to be in place.
// Here it becomes a launch for each chunk, on small buffers. While one chunk is
// computed, the next one arrives and the last one leaves.
//
//===----------------------------------------------------------------------===//

#include "Schedule.h"

#include "Plan/Plan.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

/// Chunks start at multiples of so many elements, and thus on a disk's blocks.
constexpr int64_t kGrain = 4096;

namespace {
/// Spans that go between the host and each other memory.
struct Cargo {
  void add(StringAttr memory, Formula source, Formula target) {
    auto &[sources, targets] = routes[memory];
    sources.push_back(std::move(source));
    targets.push_back(std::move(target));
  }

  using Spans = SmallVector<Formula, 1>;
  llvm::SmallMapVector<StringAttr, std::pair<Spans, Spans>, 2> routes;
};

struct Chunk {
  Group launch;
  Cargo in = {}, out = {};
};
} // namespace

/// The part of a group from `first` on, which has `count` elements.
static Chunk cut(Schedule &schedule, const Group &group, const Size &first,
                 const Size &count) {
  auto host = StringAttr::get(group.op->getContext(), plan::kHost);
  Chunk chunk{group};
  Formula &nest = chunk.launch.nests[0];
  if (!nest.loops.empty())
    nest.loops[0].extent = count;
  nest.forEachAccess([&](Term &term, auto &steps) {
    bool moves = !steps.empty() && steps[0].moves();
    Size &offset = term.access->offset;
    offset = moves ? offset + first : offset;
    if (!term.buffer || term.buffer->memory == host)
      return;
    Size elements = moves ? count : 1;
    Buffer *far = std::exchange(
        term.buffer,
        schedule.addBuffer(
            {graph::TensorType::get({elements}, term.element), host}));
    Formula there = Formula::span(term.kind, far, std::exchange(offset, 0),
                                  elements),
            here = Formula::span(term.reads() ? Term::Store : Term::Load,
                                 term.buffer, 0, elements);
    if (term.reads())
      chunk.in.add(far->memory, there, here);
    else
      chunk.out.add(far->memory, here, there);
  });
  nest.coalesce();
  return chunk;
}

SmallVector<Group *> Schedule::stream(Group &group) {
  const Formula &nest = group.nests[0];
  assert(nest.isFlat() && nest.loops.size() <= 1);
  Size total = nest.loops.empty() ? 1 : nest.loops[0].extent;
  int64_t count = llvm::divideCeil(std::max<int64_t>(typical(total), 1), chunk),
          grain = std::min(kGrain, chunk);
  Size length = total.ceilDiv(count * grain) * grain;
  std::vector<Chunk> chunks;
  for (int64_t index : llvm::seq(count))
    chunks.push_back(
        cut(*this, group, length * index,
            count == 1 ? total : (total - length * index).clamp(length)));

  SmallVector<Group *> steps;
  auto add = [&](Group step) {
    return steps.emplace_back(&groups.emplace_back(std::move(step)));
  };
  auto send = [&](Cargo &cargo) {
    SmallVector<Group *> starts;
    for (auto &[sources, targets] : llvm::make_second_range(cargo.routes)) {
      llvm::append_range(sources, targets);
      starts.push_back(add({Group::Start, group.op, std::move(sources)}));
    }
    return starts;
  };
  auto await = [&](ArrayRef<Group *> starts) {
    for (Group *start : starts)
      add({.kind = Group::Done, .op = group.op, .nests = {}, .start = start});
  };
  SmallVector<Group *> arriving = send(chunks[0].in), leaving;
  for (auto [index, current] : llvm::enumerate(chunks)) {
    await(arriving);
    if (index + 1 < chunks.size())
      arriving = send(chunks[index + 1].in);
    add(std::move(current.launch));
    await(leaving);
    leaving = send(current.out);
  }
  await(leaving);
  return steps;
}
