//===- Placement.cpp - Where a plan's buffers lie -------------------------===//

#include "Bundle/Placement.h"

#include "Bundle/BundleFile.h"
#include "Facts.h"

#include <map>

namespace heddle::runtime {

/// No memory is larger, and sums of a few such sizes cannot overflow.
static constexpr int64_t maxBytes = int64_t(1) << 56;

[[noreturn]] static void refuseSize(const PlanImage &plan, size_t buffer) {
  fail(HeddleInvalid, plan->name, ": the arguments make ",
       plan.describeBuffer(buffer),
       " too large for any memory, or give it a negative extent");
}

Placement::Placement(const PlanImage &plan, const Sizes &sizes)
    : places(plan.valueCount() + plan->temporaries.size()),
      arenaBytes(plan.memories.size()) {
  for (size_t buffer = 0; buffer < places.size(); ++buffer)
    if (plan.temporary(buffer))
      placeTemporary(plan, sizes, buffer);
    else if (plan.value(buffer).kind == bundle::Kind::Tensor)
      placeValue(plan, sizes, buffer);
  checkApart(plan);
}

void Placement::placeValue(const PlanImage &plan, const Sizes &sizes,
                           size_t buffer) {
  HeddleTensor tensor = sizes.layOut(plan.value(buffer));
  std::optional<Reach> reach = findReach(tensor);
  if (!reach || reach->high - reach->low > maxBytes)
    refuseSize(plan, buffer);
  places[buffer].reach = *reach;
  if (buffer >= plan->arguments.size() && !isDense(tensor))
    fail(HeddleUnsuited, plan->name, ": at these sizes the strides of ",
         plan.describeBuffer(buffer), " are not dense");
  if (plan.isWritable(buffer) && mayOverlapItself(tensor))
    fail(HeddleInvalid, plan->name, ": ", plan.describeBuffer(buffer),
         " has elements that share memory, and the graph writes to it");
}

void Placement::placeTemporary(const PlanImage &plan, const Sizes &sizes,
                               size_t buffer) {
  const bundle::TemporaryT &temporary = *plan.temporary(buffer);
  Place &place = places[buffer];
  for (uint32_t index : temporary.above) {
    const Place &below = places[plan.valueCount() + index];
    place.offset = std::max(place.offset,
                            int64_t(alignUp(below.offset + below.reach.high)));
  }
  int64_t elements = sizes[temporary.elements];
  if (elements < 0 || elements > maxBytes)
    refuseSize(plan, buffer);
  place.reach.high = elements * plan.elementBytes(buffer);
  int64_t end = place.offset + place.reach.high;
  if (end > maxBytes)
    refuseSize(plan, buffer);

  size_t home = plan.homeOf(buffer);
  int64_t &arena = arenaBytes[plan.memoryOf(buffer)];
  if (home >= plan.valueCount())
    arena = std::max(arena, int64_t(alignUp(end)));
  else if (elements && (end > places[home].reach.high ||
                        !isDense(sizes.layOut(plan.value(home)))))
    fail(HeddleUnsuited, plan->name, ": at these sizes ",
         plan.describeBuffer(buffer), " does not fit inside ",
         plan.describeBuffer(home));
}

void Placement::checkApart(const PlanImage &plan) const {
  std::vector<size_t> lastUse(places.size());
  for (size_t step = 0; step < plan->steps.size(); ++step)
    forEachTemporary(plan, step, [&](size_t each) { lastUse[each] = step; });

  // Those in use, by their home and their end.
  std::map<std::pair<size_t, int64_t>, size_t> live;
  auto keyOf = [&](size_t buffer) {
    return std::pair(plan.homeOf(buffer),
                     places[buffer].offset + places[buffer].reach.high);
  };
  for (size_t step = 0; step < plan->steps.size(); ++step) {
    forEachTemporary(plan, step, [&](size_t buffer) {
      if (!places[buffer].reach.high)
        return;
      auto [home, end] = keyOf(buffer);
      auto next = live.upper_bound({home, places[buffer].offset});
      if (next != live.end() && next->first.first == home &&
          next->second != buffer && places[next->second].offset < end)
        failDamaged(plan.describeBuffer(next->second), " and ",
                    plan.describeBuffer(buffer), " share memory at step ",
                    step);
      live.emplace(keyOf(buffer), buffer);
    });
    forEachTemporary(plan, step, [&](size_t buffer) {
      if (lastUse[buffer] == step && places[buffer].reach.high)
        live.erase(keyOf(buffer));
    });
  }
}

} // namespace heddle::runtime
