//===- Split.cpp - How one dimension is cut -------------------------------===//

#include "Coll/Coll.h"

using namespace mlir;

namespace heddle::coll {

Axes getAxes(const Split &split) {
  Axes axes;
  for (const Part &part : split)
    llvm::append_range(axes, part.axes);
  return axes;
}

Axes getAxes(const Placement &placement) {
  Axes axes;
  for (const Split &split : placement)
    llvm::append_range(axes, getAxes(split));
  return axes;
}

Placement getWhole(ArrayRef<Size> shape) {
  return llvm::map_to_vector<4>(
      shape, [](const Size &extent) { return Split{{extent}}; });
}

/// Appends `inner` to the part just outside it, if that cuts the same.
static bool merge(Part &outer, const Part &inner, MeshAttr mesh) {
  int64_t ranks = mesh.count(outer.axes);
  if (!outer.extent.isMultipleOf(ranks) ||
      (!inner.axes.empty() && outer.extent != ranks))
    return false;
  outer.extent = outer.extent * inner.extent;
  llvm::append_range(outer.axes, inner.axes);
  return true;
}

Split normalize(const Split &split, MeshAttr mesh) {
  Split result;
  for (Part part : split) {
    // No part of nothing needs cutting.
    if (part.extent == 0)
      return {{0}};
    llvm::erase_if(part.axes,
                   [&](StringAttr axis) { return mesh.count(axis) == 1; });
    if (part != Part{1} &&
        (result.empty() || !merge(result.back(), part, mesh)))
      result.push_back(std::move(part));
  }
  return result.empty() ? Split{{1}} : result;
}

/// Takes a part of extent `outer` off the front of `part`; the reverse of
/// `merge`.
static std::optional<Part> takeOuter(Part &part, const Size &outer,
                                     MeshAttr mesh) {
  std::optional<Size> inner = part.extent.exactDiv(outer);
  if (!inner)
    return std::nullopt;
  AxesRef axes = part.axes;
  while (!outer.isMultipleOf(mesh.count(axes)))
    axes = axes.drop_back();
  if (axes.size() < part.axes.size() && outer != mesh.count(axes))
    return std::nullopt;
  Part taken{outer, Axes(axes)};
  part = {*inner, Axes(AxesRef(part.axes).drop_front(axes.size()))};
  return taken;
}

std::optional<Placement> cut(const Split &split, ArrayRef<Size> extents,
                             MeshAttr mesh) {
  if (getAxes(split).empty())
    return getWhole(extents);
  if (extents.size() == 1)
    return Placement{split};
  Placement groups;
  Split rest(llvm::reverse(split));
  for (Size missing : extents) {
    Split &group = groups.emplace_back();
    while (!rest.empty() && missing != 1) {
      if (std::optional<Size> left = missing.exactDiv(rest.back().extent)) {
        group.push_back(rest.pop_back_val());
        missing = *left;
      } else if (auto outer = takeOuter(rest.back(), missing, mesh)) {
        group.push_back(*outer);
        missing = 1;
      } else {
        return std::nullopt;
      }
    }
    if (group.empty())
      group.push_back({1});
  }
  // What is left has the extent 1.
  llvm::append_range(groups.back(), llvm::reverse(rest));
  return groups;
}

bool align(Split &lhs, Split &rhs, MeshAttr mesh) {
  Split left, right;
  Split lefts(llvm::reverse(lhs)), rights(llvm::reverse(rhs));
  while (!lefts.empty() || !rights.empty()) {
    for (Split *rest : {&lefts, &rights})
      if (rest->empty())
        rest->push_back({1});
    Part &one = lefts.back(), &other = rights.back();
    if (one.extent == other.extent) {
      left.push_back(lefts.pop_back_val());
      right.push_back(rights.pop_back_val());
    } else if (auto outer = takeOuter(one, other.extent, mesh)) {
      left.push_back(*outer);
      right.push_back(rights.pop_back_val());
    } else if (auto outer = takeOuter(other, one.extent, mesh)) {
      left.push_back(lefts.pop_back_val());
      right.push_back(*outer);
    } else {
      return false;
    }
  }
  lhs = std::move(left);
  rhs = std::move(right);
  return true;
}

Split drop(Split split, function_ref<bool(StringAttr)> isDropped,
           MeshAttr mesh) {
  for (Part &part : split)
    part.axes.erase(llvm::find_if(part.axes, isDropped), part.axes.end());
  return normalize(split, mesh);
}

} // namespace heddle::coll
