//===- DrawPlan.cpp - A plan as a picture ---------------------------------===//
//
// Boxes stand in layers, each below all that it reads. An edge between
// neighbouring layers is a curve. A longer one would have to dodge boxes, and a
// backward pass has as many of those as layers; so it runs in a lane at the
// right, which keeps the picture's size linear in the plan's.
//
//===----------------------------------------------------------------------===//

#include "PlanFigures.h"
#include "PlanWords.h"

#include "heddle/Report/Plan.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <map>
#include <set>

using namespace mlir;
using namespace heddle;
using namespace heddle::report;
using llvm::formatv;

constexpr int64_t kMargin = 16, kLetterWidth = 8, kLineHeight = 16,
                  kPadding = 8, kGap = 20, kLayerGap = 44, kLaneWidth = 7;
constexpr size_t kMaxLetters = 44, kMaxOps = 12;
constexpr StringLiteral kArgumentColour = "#f0f0f0", kResultColour = "#d2eecd",
                        kStreamColours[] = {"#cfe3f7", "#fde0c2"},
                        kHostColour = "#f7f1c0", kFlightColour = "#e6d5f5";

namespace {
struct Box {
  StringRef colour;
  std::string title;
  SmallVector<std::string> ops, tensors;
  llvm::SmallSetVector<unsigned, 4> sources;
  int64_t layer = 0, x = 0, y = 0, width = 0, height = 0;

  int64_t getCentre() const { return x + width / 2; }
};

struct Layer {
  SmallVector<unsigned> boxes;
  int64_t top = 0, bottom = 0;
};

class Drawing {
public:
  explicit Drawing(ArrayRef<ModuleOp> modules) {
    for (ModuleOp module : modules)
      addPlan(graph::getFunction(module));
    assignLayers();
    place();
  }

  std::string draw() {
    drawEdges();
    for (const Box &box : boxes)
      drawBox(box);
    return formatv(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" )"
        R"(viewBox="0 0 {0} {1}" font-family="monospace" font-size="13">)"
        "\n"
        R"(<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" )"
        R"(markerHeight="7" orient="auto"><path d="M0 0L8 4L0 8z" fill="#666"/></marker>)"
        "\n"
        R"(<rect width="{0}" height="{1}" fill="white"/>)"
        "\n{2}</svg>\n",
        right + kMargin, (layers.empty() ? 0 : layers.back().bottom) + kMargin,
        body);
  }

private:
  /// Each stage stands below the last.
  void addPlan(func::FuncOp plan) {
    for (const Box &box : boxes)
      firstLayer = std::max(firstLayer, box.layer + 1);
    addMemory(plan);
    size_t launches = 0;
    for (Operation &op : plan.getOps())
      if (auto launch = dyn_cast<plan::LaunchOp>(op))
        addLaunch(launch, ++launches);
      else if (auto start = dyn_cast<plan::StartOp>(op))
        addFlight(start);
    for (auto [index, result] :
         llvm::enumerate(plan.front().getTerminator()->getOperands()))
      if (!plan::isAbsent(plan.getResultAttrDict(index), plan))
        add({kResultColour,
             getBufferName(result),
             {},
             {describeBuffer(result)},
             writers.lookup(result)});
  }

  /// The most that any rank needs of each memory.
  void addMemory(func::FuncOp plan) {
    llvm::MapVector<StringRef, int64_t> peaks;
    for (const RankGroup &group : measureRanks(plan))
      for (const Tier &tier : group.footprint)
        peaks[tier.memory] = std::max(peaks[tier.memory], tier.getTotal());
    if (!coll::getMesh(plan) && peaks.size() == 1)
      return;
    Box box{"white", plan::getStage(plan)
                         ? "peak memory of stage " + describeStage(plan)
                         : "peak memory"};
    for (auto [memory, bytes] : peaks)
      box.ops.push_back(formatv("{0:N} bytes: {1}", bytes, memory));
    add(std::move(box));
  }

  unsigned add(Box box) {
    box.layer = firstLayer;
    for (unsigned source : box.sources)
      box.layer = std::max(box.layer, boxes[source].layer + 1);
    boxes.push_back(std::move(box));
    return boxes.size() - 1;
  }

  void addLaunch(plan::LaunchOp launch, size_t number) {
    Box box{launch.getHost() ? kHostColour
                             : kStreamColours[launch.getStream() != 0],
            formatv("{0}. {1}", number, launch.getKernel()),
            describeFused(launch)};
    if (box.ops.size() > kMaxOps) {
      box.ops[kMaxOps - 1] =
          formatv("and {0} more", box.ops.size() - kMaxOps + 1);
      box.ops.truncate(kMaxOps);
    }
    addStep(std::move(box), launch);
  }

  void addFlight(plan::StartOp start) {
    Box box{kFlightColour,
            describeMovement(start),
            {formatv("{0:N} bytes", countBytes(start))}};
    if (!start.getCause().empty())
      box.ops.push_back(start.getCause().str());
    if (auto [file, line] = getPlace(start.getLoc()); line)
      box.ops.push_back(
          formatv("{0}:{1}", llvm::sys::path::filename(file), line));
    addStep(std::move(box), start);
  }

  void addStep(Box box, Operation *step) {
    for (Value input : step->getOperands()) {
      auto window = input.getDefiningOp<plan::WindowOp>();
      Value buffer = window ? window.getBuffer() : input;
      if (isa<BlockArgument>(buffer) && !writers.contains(buffer))
        writers[buffer].insert(add({kArgumentColour,
                                    getBufferName(buffer),
                                    {},
                                    {describeBuffer(buffer)}}));
      box.sources.insert_range(writers.lookup(buffer));
    }
    llvm::SmallSetVector<Value, 4> written;
    for (auto [window, isWritten] : plan::getTouches(step))
      if (isWritten && written.insert(window.getBuffer()))
        box.tensors.push_back("\u2192 " + describeBuffer(window.getBuffer()));
    unsigned index = add(std::move(box));
    for (Value buffer : written)
      (writers[buffer] = {}).insert(index);
  }

  /// Each box sinks to just above its first reader, so that a weight stands
  /// where it is used.
  void assignLayers() {
    DenseMap<unsigned, int64_t> firstReaders;
    for (unsigned index : llvm::reverse(llvm::seq<unsigned>(boxes.size()))) {
      Box &box = boxes[index];
      if (auto reader = firstReaders.find(index); reader != firstReaders.end())
        box.layer = reader->second - 1;
      for (unsigned source : box.sources) {
        int64_t &first =
            firstReaders.try_emplace(source, box.layer).first->second;
        first = std::min(first, box.layer);
      }
    }
    for (auto [index, box] : llvm::enumerate(boxes)) {
      layers.resize(std::max<size_t>(layers.size(), box.layer + 1));
      layers[box.layer].boxes.push_back(index);
    }
  }

  static void measure(Box &box) {
    size_t letters = 0;
    for (std::string &line : llvm::concat<std::string>(
             MutableArrayRef(box.title), box.ops, box.tensors)) {
      line = toPrintable(line, kMaxLetters);
      letters = std::max(letters, line.size());
      box.height += kLineHeight;
    }
    box.width = kLetterWidth * static_cast<int64_t>(letters) + 2 * kPadding;
    box.height += 2 * kPadding;
  }

  /// Boxes follow the mean of their sources in the layer above.
  int64_t getPull(const Box &box) const {
    int64_t sum = 0, count = 0;
    for (unsigned source : box.sources)
      if (boxes[source].layer + 1 == box.layer) {
        sum += boxes[source].getCentre();
        ++count;
      }
    return count ? sum / count : std::numeric_limits<int64_t>::max();
  }

  void place() {
    llvm::for_each(boxes, measure);
    int64_t y = kMargin;
    for (Layer &layer : layers) {
      std::ranges::sort(layer.boxes, {}, [&](unsigned index) {
        const Box &box = boxes[index];
        return std::tuple(box.colour == kResultColour, getPull(box), index);
      });
      layer.top = layer.bottom = y;
      int64_t x = kMargin;
      for (unsigned index : layer.boxes) {
        Box &box = boxes[index];
        box.x = x;
        box.y = y;
        x += box.width + kGap;
        layer.bottom = std::max(layer.bottom, y + box.height);
      }
      right = std::max(right, x - kGap);
      y = layer.bottom + kLayerGap;
    }
  }

  /// One lane for each box that has far readers, free again after the last.
  DenseMap<unsigned, int64_t> assignLanes() {
    DenseMap<unsigned, int64_t> lastReaders, lanes;
    for (const Box &box : boxes)
      for (unsigned source : box.sources)
        lastReaders[source] = std::max(lastReaders[source], box.layer);
    std::multimap<int64_t, int64_t> busyUntil;
    std::set<int64_t> free;
    for (const Layer &layer : layers)
      for (unsigned index : layer.boxes) {
        int64_t now = boxes[index].layer, last = lastReaders.lookup(index);
        if (last <= now + 1)
          continue;
        while (!busyUntil.empty() && busyUntil.begin()->first <= now)
          free.insert(busyUntil.extract(busyUntil.begin()).mapped());
        if (free.empty())
          free.insert(right += lanes.empty() ? kGap : kLaneWidth);
        lanes[index] = free.extract(free.begin()).value();
        busyUntil.emplace(last, lanes[index]);
      }
    return lanes;
  }

  void drawEdges() {
    DenseMap<unsigned, int64_t> lanes = assignLanes();
    out << R"svg(<g fill="none" stroke="#666" marker-end="url(#tip)">)svg"
        << "\n";
    for (const Box &box : boxes) {
      auto isFar = [&](unsigned source) {
        return boxes[source].layer + 1 < box.layer;
      };
      auto getOrigin = [&](unsigned source) {
        return isFar(source) ? lanes[source] : boxes[source].getCentre();
      };
      auto sources = llvm::to_vector(box.sources);
      std::ranges::sort(sources, {}, getOrigin);
      int64_t port = 0, ports = std::ssize(sources) + 1;
      for (unsigned source : sources) {
        const Box &from = boxes[source];
        int64_t x = from.getCentre(), y = layers[from.layer].bottom;
        out << formatv(R"(<path d="M{0} {1}V{2})", x, from.y + from.height, y);
        if (isFar(source)) {
          curve(x, y, lanes[source], y + kLayerGap);
          x = lanes[source];
          y = box.y - kLayerGap;
          out << "V" << y;
        }
        curve(x, y, box.x + box.width * ++port / ports, box.y - kPadding);
        out << formatv(R"(V{0}"{1}/>)", box.y,
                       isFar(source) ? R"( stroke="#aaa")" : "")
            << "\n";
      }
    }
    out << "</g>\n";
  }

  void curve(int64_t x, int64_t y, int64_t toX, int64_t toY) {
    out << formatv("C{0} {1} {2} {1} {2} {3}", x, (y + toY) / 2, toX, toY);
  }

  void drawBox(const Box &box) {
    out << formatv(
               R"(<rect x="{0}" y="{1}" width="{2}" height="{3}" rx="5" fill="{4}" stroke="#666"/>)",
               box.x, box.y, box.width, box.height, box.colour)
        << "\n";
    int64_t y = box.y + kPadding / 2;
    auto write = [&](ArrayRef<std::string> lines, StringRef style) {
      for (StringRef line : lines) {
        out << formatv(R"(<text x="{0}" y="{1}"{2}>)", box.x + kPadding,
                       y += kLineHeight, style);
        llvm::printHTMLEscaped(line, out);
        out << "</text>\n";
      }
    };
    write(box.title, R"( font-weight="bold")");
    write(box.ops, "");
    write(box.tensors, R"( fill="#555")");
  }

  std::vector<Box> boxes;
  std::vector<Layer> layers;
  /// The box that last wrote each buffer.
  DenseMap<Value, llvm::SmallSetVector<unsigned, 4>> writers;
  int64_t firstLayer = 0, right = 0;
  std::string body;
  llvm::raw_string_ostream out{body};
};
} // namespace

std::string report::drawPlan(ArrayRef<ModuleOp> modules) {
  return Drawing(modules).draw();
}
