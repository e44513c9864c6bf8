//===- PrintPlan.cpp - A graph's report as text ---------------------------===//

#include "PlanFigures.h"
#include "PlanWords.h"

#include "heddle/Analysis/Buffers.h"
#include "heddle/Report/Plan.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace heddle;
using namespace heddle::report;
using llvm::formatv;

namespace {
/// The buffers that a step reads or writes, and the bytes of its windows.
struct Traffic {
  Traffic(Operation *step, bool written) {
    auto plan = step->getParentOfType<func::FuncOp>();
    for (auto [window, isWritten] : plan::getTouches(step)) {
      if (isWritten != written)
        continue;
      graph::Size seen =
          tile::getElementBytes(window.getType().getElementType());
      for (auto [extent, stride] :
           llvm::zip(window.getShape(), window.getStrides()))
        seen = stride == 0 ? seen : seen * extent;
      int64_t &bytes = buffers[window.getBuffer()];
      bytes = std::min(bytes + estimate(seen, plan),
                       estimate(plan::getBytes(window.getBuffer()), plan));
    }
  }

  int64_t getBytes() const {
    return llvm::sum_of(llvm::make_second_range(buffers));
  }

  llvm::SmallMapVector<Value, int64_t, 4> buffers;
};

class Printer {
public:
  Printer(ModuleOp module, SourceLines &lines)
      : plan(graph::getFunction(module)), lines(lines),
        launches(llvm::to_vector(plan.getOps<plan::LaunchOp>())) {
    for (plan::LaunchOp launch : launches)
      ++sharers[launch.getKernelAttr()];
  }

  std::string print(StringRef target) {
    out << formatv("graph {0} for {1}{2}: {3} of {4}\n",
                   toPrintable(plan.getSymName()), target,
                   plan::getStage(plan) ? ", stage " + describeStage(plan) : "",
                   describeCount(launches.size(), "launch", "es"),
                   describeCount(sharers.size(), "kernel"));
    printSymbols();
    printMemory();
    printTotals();
    printRanks();
    size_t number = 0;
    for (Operation &op : plan.getOps())
      if (auto launch = dyn_cast<plan::LaunchOp>(op))
        printLaunch(launch, ++number);
      else if (auto start = dyn_cast<plan::StartOp>(op))
        printStart(start, number);
      else if (auto finish = dyn_cast<plan::FinishOp>(op))
        printFinish(finish, number);
    return text;
  }

private:
  void printSymbols() {
    ArrayRef<int64_t> typical = graph::getTypicalValues(plan);
    if (std::optional<unsigned> first = coll::getFirstCoordinate(plan)) {
      coll::MeshAttr mesh = coll::getMesh(plan);
      out << "mesh: ";
      llvm::interleaveComma(
          llvm::seq(mesh.getAxes().size()), out, [&](size_t axis) {
            out << formatv("{0} = {1} (s{2})",
                           toPrintable(mesh.getAxes()[axis]),
                           mesh.getExtents()[axis], *first + axis);
          });
      out << "; bytes and blocks are for the first rank\n";
      typical = typical.take_front(*first);
    }
    if (typical.empty())
      return;
    out << "bytes and blocks are for ";
    llvm::interleaveComma(llvm::enumerate(typical), out, [&](auto symbol) {
      out << formatv("s{0} = {1}", symbol.index(), symbol.value());
    });
    out << "\n";
  }

  static bool isInArena(Value buffer) {
    return buffer.getDefiningOp<plan::SlotOp>() &&
           plan::getMemory(buffer) == plan::kDevice;
  }

  /// The most bytes of the arena that are in use at once.
  int64_t findPeak() {
    std::vector<int64_t> changes(plan.front().getOperations().size());
    for (auto [buffer, lifetime] : findLifetimes(plan)) {
      if (!isInArena(buffer))
        continue;
      changes[lifetime.begin] += estimateSlot(buffer, plan);
      changes[lifetime.end] -= estimateSlot(buffer, plan);
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    return *llvm::max_element(changes);
  }

  void printMemory() {
    int64_t read = 0, written = 0;
    for (plan::LaunchOp launch : launches) {
      read += Traffic(launch, false).getBytes();
      written += Traffic(launch, true).getBytes();
    }
    out << formatv("launches read {0:N} bytes and write {1:N}\n", read,
                   written);
    out << formatv(
        "arena: {0:N} bytes for {1}; at most {2:N} are in use at once\n",
        measureArenas(plan, graph::getTypicalValues(plan))
            .lookup(plan::kDevice),
        describeCount(llvm::count_if(plan.getOps<plan::SlotOp>(), isInArena),
                      "tensor"),
        findPeak());
    if (int64_t count = llvm::range_size(plan.getOps<plan::BorrowOp>()))
      out << formatv(
          "results and donated arguments hold {0} while they are idle\n",
          describeCount(count, "more tensor"));
  }

  void printTotals() {
    struct Total {
      int64_t count = 0, chunks = 0, bytes = 0;
    };
    std::map<std::string, Total> totals;
    for (const Flight &flight : listFlights(plan)) {
      Total &total = totals[describeMovement(flight.first)];
      ++total.count;
      total.chunks += flight.chunks;
      total.bytes += flight.bytes;
    }
    for (const auto &[kind, total] : totals) {
      out << formatv("{0}: {1}", kind, describeCount(total.count, "time"));
      if (total.chunks > total.count)
        out << formatv(" in {0} chunks", total.chunks);
      out << formatv(", {0:N} bytes\n", total.bytes);
    }
  }

  /// Such as "dp 0-1, tp 3".
  std::string describeBox(const RankBox &box) {
    SmallVector<std::string> words;
    for (auto [axis, range] : llvm::zip(coll::getMesh(plan).getAxes(), box))
      words.push_back(
          formatv("{0} {1}", toPrintable(axis), range.min).str() +
          (range.count() > 1 ? formatv("-{0}", range.max).str() : ""));
    return llvm::join(words, ", ");
  }

  void printRanks() {
    for (const auto &[footprint, boxes] : measureRanks(plan)) {
      if (boxes[0].empty() && footprint.size() == 1)
        return;
      out << "peak memory";
      if (!boxes[0].empty())
        out << formatv(
            " of {0} ({1})",
            describeCount(llvm::sum_of(llvm::map_range(boxes, countRanks)),
                          "rank"),
            llvm::join(llvm::map_to_vector(boxes,
                                           [&](const RankBox &box) {
                                             return describeBox(box);
                                           }),
                       "; "));
      out << ":\n";
      for (const Tier &tier : footprint)
        out << formatv("  {0}: {1:N} bytes: arguments {2:N}, results {3:N}, "
                       "arena {4:N}\n",
                       toPrintable(tier.memory), tier.getTotal(),
                       tier.arguments, tier.results, tier.arena);
    }
  }

  /// Temporaries are numbered as they first appear.
  std::string getName(Value buffer) {
    std::string name = getBufferName(buffer);
    if (!name.empty())
      return name;
    return formatv(
        "t{0}",
        temporaries.try_emplace(buffer, temporaries.size() + 1).first->second);
  }

  void printTraffic(StringRef verb, const Traffic &traffic) {
    if (traffic.buffers.empty())
      return;
    out << formatv("  {0} {1:N} bytes: ", verb, traffic.getBytes());
    llvm::interleaveComma(traffic.buffers.keys(), out, [&](Value buffer) {
      out << getName(buffer) << " " << describeBuffer(buffer);
    });
    out << "\n";
  }

  void printPlace(Location loc) {
    if (Place place = getPlace(loc); place.second)
      out << "  " << lines.quote(place) << "\n";
  }

  void printStart(plan::StartOp start, size_t launched) {
    size_t number = flights.size() + 1;
    flights[start] = {number, launched};
    out << formatv("\nstart {0}: {1}", number, describeMovement(start));
    if (!start.getPeers().empty())
      out << (start.getKind() == plan::Movement::Receive ? " from " : " to ")
          << toPrintable(
                 formatv("{0:$[, ]}", llvm::make_range(start.getPeers().begin(),
                                                       start.getPeers().end()))
                     .str());
    if (auto chunk = start->getAttrOfType<DenseI32ArrayAttr>(coll::kChunkAttr))
      out << formatv(", chunk {0} of {1}", chunk[0] + 1, chunk[1]);
    out << formatv(", {0:N} bytes\n", countBytes(start));
    printPlace(start.getLoc());
    if (!start.getCause().empty())
      out << "  cause: " << toPrintable(start.getCause(), 400) << "\n";
    printTraffic("reads", Traffic(start, false));
    printTraffic("writes", Traffic(start, true));
  }

  void printFinish(plan::FinishOp finish, size_t launched) {
    auto [number, before] = flights.lookup(finish.getFlight());
    out << formatv("\nwait for {0}, after {1} beside it\n", number,
                   describeCount(launched - before, "launch", "es"));
  }

  void printLaunch(plan::LaunchOp launch, size_t number) {
    out << formatv(
        "\nlaunch {0}: {1}, {2}", number, toPrintable(launch.getKernel()),
        describeCount(estimate(graph::product(launch.getGrid()), plan),
                      "block"));
    if (launch.getHost())
      out << ", on the host";
    if (launch.getStream())
      out << ", on stream " << launch.getStream();
    if (unsigned count = sharers[launch.getKernelAttr()]; count > 1)
      out << formatv(" ({0} launches share this kernel)", count);
    out << "\n";
    printPlace(launch.getLoc());
    if (!launch.getFused().empty())
      out << "  computes " << llvm::join(describeFused(launch), ", ") << "\n";
    printTraffic("reads", Traffic(launch, false));
    printTraffic("writes", Traffic(launch, true));
    for (StringRef why : launch.getUnfused().getAsValueRange<StringAttr>())
      out << "  not fused: " << toPrintable(why, 400) << "\n";
  }

  func::FuncOp plan;
  SourceLines &lines;
  SmallVector<plan::LaunchOp> launches;
  DenseMap<Attribute, unsigned> sharers;
  DenseMap<Value, unsigned> temporaries;
  /// Each one's number, and the launches before it.
  DenseMap<Value, std::pair<size_t, size_t>> flights;
  std::string text;
  llvm::raw_string_ostream out{text};
};
} // namespace

std::string report::describePlan(ArrayRef<ModuleOp> modules, StringRef target,
                                 const llvm::SourceMgr &sources) {
  SourceLines lines(sources);
  return llvm::join(
      llvm::map_to_vector(modules,
                          [&](ModuleOp module) {
                            return Printer(module, lines).print(target);
                          }),
      "\n");
}
