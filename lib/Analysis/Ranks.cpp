//===- Ranks.cpp - How sizes differ from rank to rank ---------------------===//

#include "heddle/Analysis/Ranks.h"

#include <map>
#include <set>

using namespace mlir;
using namespace heddle;
using graph::Size;

RankBox heddle::getAllRanks(func::FuncOp plan) {
  RankBox ranges;
  for (int64_t typical : graph::getTypicalValues(plan))
    ranges.push_back({typical, typical});
  std::optional<unsigned> first = coll::getFirstCoordinate(plan);
  if (!first)
    return ranges;
  coll::MeshAttr mesh = coll::getMesh(plan);
  for (auto [axis, extent] : llvm::enumerate(mesh.getExtents()))
    ranges[*first + axis] = {0, extent - 1};
  if (coll::StageAttr stage = plan::getStage(plan))
    if (std::optional<unsigned> axis = mesh.find(stage.getAxis()))
      ranges[*first + *axis] = {stage.getIndex(), stage.getIndex()};
  return ranges;
}

/// No size that a runtime accepts comes near this.
constexpr int64_t kLimit = int64_t{1} << 61;

static int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -kLimit, kLimit));
}

/// The range of a function that is monotonic in each operand.
template <typename Function>
static Interval combine(Function function, Interval lhs, Interval rhs) {
  auto [min, max] =
      std::minmax({function(lhs.min, rhs.min), function(lhs.min, rhs.max),
                   function(lhs.max, rhs.min), function(lhs.max, rhs.max)});
  return {saturate(min), saturate(max)};
}

static Interval findInterval(const Size::Atom &atom,
                             ArrayRef<Interval> symbols) {
  if (atom.kind == Size::Atom::Symbol)
    return symbols[atom.index];
  Interval lhs = findInterval(atom.operands[0], symbols),
           rhs = findInterval(atom.operands[1], symbols);
  if (atom.kind == Size::Atom::Clamp)
    return combine(
        [](int64_t value, int64_t limit) {
          return std::max<int64_t>(0, std::min(value, limit));
        },
        lhs, rhs);
  if (rhs.min > 0 || rhs.max < 0)
    return combine(llvm::divideFloorSigned<int64_t, int64_t>, lhs, rhs);
  int64_t most = rhs.count() == 1 ? 0 : std::max(-lhs.min, lhs.max);
  return {-most, most};
}

Interval heddle::findInterval(const Size &size, ArrayRef<Interval> symbols) {
  Interval sum{0, 0};
  for (const Size::Term &term : size.getTerms()) {
    Interval product{term.coefficient, term.coefficient};
    for (const Size::Atom &atom : term.atoms)
      product = combine(std::multiplies<__int128>(), product,
                        ::findInterval(atom, symbols));
    sum = combine(std::plus<__int128>(), sum, product);
  }
  return sum;
}

/// A symbol that makes `atom` change within `box`. The extent of a shard of a
/// shard follows the outer one's, so that is looked at first.
static std::optional<unsigned> findCause(const Size::Atom &atom,
                                         ArrayRef<Interval> box) {
  if (::findInterval(atom, box).count() == 1)
    return std::nullopt;
  std::optional<unsigned> cause;
  if (atom.kind == Size::Atom::Symbol)
    cause = atom.index;
  for (const Size &operand : atom.operands)
    for (const Size::Term &term : operand.getTerms())
      for (const Size::Atom &inner : term.atoms)
        if (std::optional<unsigned> found = findCause(inner, box);
            found && (!cause || inner.kind != Size::Atom::Symbol))
          cause = found;
  return cause;
}

static void bisect(RankBox box, const std::set<Size::Atom> &atoms,
                   std::vector<RankBox> &boxes) {
  for (const Size::Atom &atom : atoms)
    if (std::optional<unsigned> symbol = findCause(atom, box)) {
      Interval whole = box[*symbol];
      int64_t middle = whole.min + whole.count() / 2;
      for (Interval half :
           {Interval{whole.min, middle - 1}, {middle, whole.max}}) {
        box[*symbol] = half;
        bisect(box, atoms, boxes);
      }
      return;
    }
  boxes.push_back(std::move(box));
}

std::vector<std::vector<RankBox>> heddle::groupBySizes(const RankBox &box,
                                                       ArrayRef<Size> sizes) {
  std::set<Size::Atom> atoms;
  for (const Size &size : sizes)
    for (const Size::Term &term : size.getTerms())
      atoms.insert(term.atoms.begin(), term.atoms.end());
  std::vector<RankBox> boxes;
  bisect(box, atoms, boxes);
  std::map<std::vector<int64_t>, std::vector<RankBox>> groups;
  for (RankBox &part : boxes) {
    std::vector<int64_t> values;
    for (const Size::Atom &atom : atoms)
      values.push_back(::findInterval(atom, part).min);
    groups[values].push_back(std::move(part));
  }
  auto sets = llvm::make_second_range(groups);
  return {sets.begin(), sets.end()};
}

/// Joins the boxes that are neighbours along one symbol.
static void joinAlong(std::vector<RankBox> &boxes, size_t symbol) {
  auto getSection = [&](RankBox box) {
    box.erase(box.begin() + symbol);
    return box;
  };
  std::ranges::sort(boxes, [&](const RankBox &lhs, const RankBox &rhs) {
    RankBox left = getSection(lhs), right = getSection(rhs);
    return left == right ? lhs[symbol] < rhs[symbol] : left < right;
  });
  for (RankBox &box : std::exchange(boxes, {}))
    if (!boxes.empty() && boxes.back()[symbol].max + 1 == box[symbol].min &&
        getSection(boxes.back()) == getSection(box))
      boxes.back()[symbol].max = box[symbol].max;
    else
      boxes.push_back(std::move(box));
}

void heddle::joinBoxes(std::vector<RankBox> &boxes) {
  for (size_t before = 0; boxes.size() > 1 && before != boxes.size();) {
    before = boxes.size();
    for (size_t symbol : llvm::reverse(llvm::seq(boxes[0].size())))
      joinAlong(boxes, symbol);
  }
  llvm::sort(boxes);
}
