//===- Votes.cpp - Choosing among placements ------------------------------===//

#include "Votes.h"

using namespace mlir;

namespace heddle::coll {

void refine(Placement &into, const Placement &from, MeshAttr mesh) {
  Axes used = getAxes(into);
  for (auto [split, given] : llvm::zip_equal(into, from)) {
    Split finer = given;
    if (getAxes(finer).empty() || split == finer || !align(split, finer, mesh))
      continue;
    for (auto [part, other] : llvm::zip(split, finer)) {
      if (AxesRef(other.axes).take_front(part.axes.size()) !=
          AxesRef(part.axes))
        continue;
      for (StringAttr axis : llvm::drop_begin(other.axes, part.axes.size())) {
        if (llvm::is_contained(used, axis))
          break;
        part.axes.push_back(axis);
        used.push_back(axis);
      }
    }
    split = normalize(split, mesh);
  }
}

Placement intersect(const Placement &lhs, const Placement &rhs, MeshAttr mesh) {
  Placement result = lhs;
  for (auto [split, given] : llvm::zip_equal(result, rhs)) {
    if (split == given)
      continue;
    Split other = given;
    bool isAligned = align(split, other, mesh);
    for (auto [at, part] : llvm::enumerate(split))
      part.axes.erase(isAligned
                          ? std::ranges::mismatch(part.axes, other[at].axes).in1
                          : part.axes.begin(),
                      part.axes.end());
    split = normalize(split, mesh);
  }
  return result;
}

Placement elect(const Factors &factors, MutableArrayRef<Vote> votes,
                MeshAttr mesh) {
  llvm::sort(votes, [](const Vote &lhs, const Vote &rhs) {
    return lhs.weight > rhs.weight;
  });
  llvm::SmallMapVector<std::pair<StringAttr, size_t>, double, 4> scores;
  for (Vote &vote : votes)
    for (auto [factor, split] : llvm::enumerate(vote.factors))
      for (StringAttr axis : getAxes(split))
        scores[{axis, factor}] += vote.weight;
  llvm::SmallDenseMap<StringAttr, std::pair<size_t, double>> winners;
  for (auto [choice, score] : scores)
    if (auto [winner, isNew] = winners.try_emplace(choice.first);
        isNew || score > winner->second.second)
      winner->second = {choice.second, score};

  Placement result = getWhole(factors.extents);
  for (Vote &vote : votes) {
    for (auto [factor, split] : llvm::enumerate(vote.factors))
      split = drop(
          split,
          [&, factor = factor](StringAttr axis) {
            return winners[axis].first != factor;
          },
          mesh);
    refine(result, vote.factors, mesh);
  }
  for (int factor : factors.addressed) {
    for (Part &part : llvm::drop_begin(result[factor]))
      part.axes.clear();
    result[factor] = normalize(result[factor], mesh);
  }
  return result;
}

} // namespace heddle::coll
