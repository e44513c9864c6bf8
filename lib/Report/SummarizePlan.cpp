//===- SummarizePlan.cpp - A graph's figures as JSON ----------------------===//

#include "PlanFigures.h"
#include "Words.h"

#include "heddle/Report/Plan.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::report;
namespace json = llvm::json;

static json::Object summarize(const Flight &whole, func::FuncOp plan) {
  plan::StartOp start = whole.first;
  auto [file, line] = getPlace(start.getLoc());
  json::Object flight{{"bytes", whole.bytes},
                      {"chunks", whole.chunks},
                      {"tensors", std::max(start.getSources().size(),
                                           start.getTargets().size())},
                      {"cause", json::fixUTF8(start.getCause())},
                      {"file", json::fixUTF8(file)},
                      {"line", line},
                      {"stage", nullptr}};
  if (coll::StageAttr stage = plan::getStage(plan))
    flight["stage"] = stage.getIndex();
  if (start.getKind() == plan::Movement::Transfer) {
    auto [from, to] = getRoute(start);
    flight["from"] = json::fixUTF8(from);
    flight["to"] = json::fixUTF8(to);
  } else {
    flight["kind"] = stringifyEnum(start.getKind());
    flight["axes"] = json::Array(llvm::map_to_vector(
        start.getOver().getAsValueRange<StringAttr>(), json::fixUTF8));
  }
  return flight;
}

static json::Object summarize(ArrayRef<Tier> footprint, const RankBox &box,
                              coll::MeshAttr mesh) {
  json::Object where, memories, arenas;
  for (auto [axis, range] : llvm::enumerate(box))
    where[json::fixUTF8(mesh.getAxes()[axis])] =
        json::Array{range.min, range.max};
  for (const Tier &tier : footprint.drop_front()) {
    memories[json::fixUTF8(tier.memory)] = tier.getTotal();
    arenas[json::fixUTF8(tier.memory)] = tier.arena;
  }
  const Tier &device = footprint.front();
  return json::Object{
      {"ranks", countRanks(box)},        {"where", std::move(where)},
      {"arguments", device.arguments},   {"results", device.results},
      {"arena", device.arena},           {"peak", device.getTotal()},
      {"memories", std::move(memories)}, {"arenas", std::move(arenas)}};
}

std::string report::summarizePlan(ArrayRef<ModuleOp> modules) {
  json::Array collectives, transfers, ranks;
  for (ModuleOp module : modules) {
    func::FuncOp plan = graph::getFunction(module);
    for (Flight flight : listFlights(plan))
      (flight.first.getKind() == plan::Movement::Transfer ? transfers
                                                          : collectives)
          .push_back(summarize(flight, plan));
    for (const auto &[footprint, boxes] : measureRanks(plan))
      for (const RankBox &box : boxes)
        ranks.push_back(summarize(footprint, box, coll::getMesh(plan)));
  }
  return llvm::formatv("{0:2}\n", json::Value(json::Object{
                                      {"collectives", std::move(collectives)},
                                      {"transfers", std::move(transfers)},
                                      {"ranks", std::move(ranks)}}));
}
