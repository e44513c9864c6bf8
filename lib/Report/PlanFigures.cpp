//===- PlanFigures.cpp - What a plan moves and holds ----------------------===//

#include "PlanFigures.h"

#include "heddle/Analysis/Buffers.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::report;

int64_t report::countBytes(plan::StartOp start) {
  auto plan = start->getParentOfType<func::FuncOp>();
  int64_t bytes = 0;
  for (Value view :
       start.getSources().empty() ? start.getTargets() : start.getSources()) {
    auto window = view.getDefiningOp<plan::WindowOp>();
    bytes += estimate(window.getShape()[0], plan) *
             tile::getElementBytes(window.getType().getElementType());
  }
  return bytes;
}

std::vector<Flight> report::listFlights(func::FuncOp plan) {
  std::vector<Flight> flights;
  // Those that lack chunks.
  SmallVector<size_t> open;
  for (auto start : plan.getOps<plan::StartOp>()) {
    auto chunk = start->getAttrOfType<DenseI32ArrayAttr>(coll::kChunkAttr);
    size_t *index = llvm::find_if(open, [&](size_t each) {
      plan::StartOp first = flights[each].first;
      return chunk && chunk[0] == flights[each].chunks &&
             first.getKind() == start.getKind() &&
             first.getOver() == start.getOver() &&
             first.getLoc() == start.getLoc();
    });
    if (index == open.end()) {
      index = &open.emplace_back(flights.size());
      flights.push_back({start});
    }
    Flight &flight = flights[*index];
    flight.bytes += countBytes(start);
    if (++flight.chunks >= (chunk ? chunk[1] : 1))
      open.erase(index);
  }
  return flights;
}

std::pair<StringRef, StringRef> report::getRoute(plan::StartOp transfer) {
  auto getMemory = [](ValueRange views) {
    return views.empty()
               ? StringRef(plan::kDevice)
               : plan::getMemory(
                     views[0].getDefiningOp<plan::WindowOp>().getBuffer());
  };
  return {getMemory(transfer.getSources()), getMemory(transfer.getTargets())};
}

int64_t report::countRanks(const RankBox &box) {
  return llvm::product_of(llvm::map_range(box, std::mem_fn(&Interval::count)));
}

/// The arguments and results that take memory on a plan's ranks.
static SmallVector<Value> getPorts(func::FuncOp plan) {
  SmallVector<Value> ports;
  for (BlockArgument argument : plan.getArguments())
    if (!graph::isScalarArgument(argument) &&
        !plan::isAbsent(plan.getArgAttrDict(argument.getArgNumber()), plan))
      ports.push_back(argument);
  for (auto [index, result] :
       llvm::enumerate(plan.front().getTerminator()->getOperands()))
    if (!isa<BlockArgument>(result) &&
        !plan::isAbsent(plan.getResultAttrDict(index), plan))
      ports.push_back(result);
  return ports;
}

static SmallVector<Tier, 1> measure(func::FuncOp plan, ArrayRef<Value> ports,
                                    ArrayRef<int64_t> symbols) {
  llvm::SmallMapVector<StringRef, Tier, 2> tiers;
  auto getTier = [&](StringRef memory) -> Tier & {
    return tiers.try_emplace(memory, Tier{memory}).first->second;
  };
  getTier(plan::kDevice);
  for (Value port : ports) {
    Tier &tier = getTier(plan::getMemory(port));
    (isa<BlockArgument>(port) ? tier.arguments : tier.results) +=
        estimate(plan::getBytes(port), symbols);
  }
  for (auto [memory, bytes] : measureArenas(plan, symbols))
    getTier(memory).arena = bytes;
  return llvm::to_vector<1>(llvm::make_second_range(tiers));
}

std::vector<RankGroup> report::measureRanks(func::FuncOp plan) {
  SmallVector<Value> ports = getPorts(plan);
  graph::Sizes sizes = llvm::map_to_vector<4>(ports, plan::getBytes);
  for (auto slot : plan.getOps<plan::SlotOp>())
    sizes.push_back(plan::getBytes(slot));
  RankBox all = getAllRanks(plan);
  size_t first = coll::getFirstCoordinate(plan).value_or(all.size());

  std::vector<RankGroup> groups;
  for (ArrayRef<RankBox> boxes : groupBySizes(all, sizes)) {
    SmallVector<Tier, 1> footprint =
        measure(plan, ports,
                llvm::map_to_vector(boxes[0], std::mem_fn(&Interval::min)));
    auto group = std::ranges::find(groups, footprint, &RankGroup::footprint);
    if (group == groups.end())
      group = groups.insert(group, {footprint, {}});
    for (const RankBox &box : boxes)
      group->boxes.emplace_back(ArrayRef(box).drop_front(first));
  }
  for (RankGroup &group : groups)
    joinBoxes(group.boxes);
  std::ranges::sort(groups, [](const RankGroup &lhs, const RankGroup &rhs) {
    return lhs.boxes[0] < rhs.boxes[0];
  });
  return groups;
}
