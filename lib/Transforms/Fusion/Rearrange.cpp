//===- Rearrange.cpp - Views, reshapes and pads of a formula --------------===//

#include "Formula.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

/// The result's dimension that `index` alone runs along with a step of 1.
static std::optional<unsigned> findFollowed(const Size &index,
                                            ArrayRef<Size> indices) {
  unsigned count = index.count(Size::Atom::Coordinate);
  if (!count || index != Size::coordinate(count - 1) + index.getIntercept() ||
      llvm::count_if(indices, [&](const Size &other) {
        return other.getSlope(count - 1) != 0;
      }) > 1)
    return std::nullopt;
  return count - 1;
}

bool Formula::view(ArrayRef<Size> from, ArrayRef<Size> indices,
                   ArrayRef<Size> to) {
  coalesce();
  // Each of the result's dimensions inherits the loops of one that it copies.
  // Otherwise it gets a new loop, into which the source's are folded.
  SmallVector<SmallVector<unsigned>> sources(to.size());
  SmallVector<std::pair<unsigned, const Size *>> folded;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    SmallVector<unsigned> own = getLoops(dim);
    std::optional<unsigned> followed = findFollowed(index, indices);
    if (followed && index.getIntercept() == 0 && to[*followed] == from[dim])
      sources[*followed] = own;
    else if (own.size() > 1 || (!own.empty() && isBounded(own[0]) && !followed))
      return false;
    else if (!own.empty())
      folded.emplace_back(own[0], &index);
  }
  SmallVector<unsigned> order;
  for (auto [dim, own] : llvm::enumerate(sources)) {
    if (own.empty()) {
      unsigned added = loops.size();
      insertLoop(added, {to[dim]});
      own.push_back(added);
      forEachAccess([&, dim = dim](Term &, auto &steps) {
        for (auto [loop, index] : folded) {
          Size slope = index->getSlope(dim);
          steps[added].stride =
              steps[added].stride + slope * steps[loop].stride;
          if (const auto &bound = steps[loop].bound; bound && slope != 0)
            steps[added].bound = {bound->shift + index->getIntercept(),
                                  bound->extent};
        }
      });
    }
    for (unsigned loop : own)
      loops[loop].dim = dim;
    llvm::append_range(order, own);
  }
  forEachAccess([&](Term &term, auto &steps) {
    for (auto [loop, index] : folded)
      if (!steps[loop].bound)
        term.access->offset =
            term.access->offset + index->getIntercept() * steps[loop].stride;
  });
  reorder(order);
  coalesce();
  return true;
}

bool Formula::reshape(ArrayRef<Size> to) {
  for (Loop &loop : loops)
    loop.dim = 0;
  coalesce();
  // One loop takes any shape, even where the two counts only happen to be
  // equal.
  if (loops.empty() || (loops.size() == 1 && !isBounded(0)))
    // No dimension may pass for a copy of the source's.
    return view({Size(-1)}, {graph::getFlatIndex(to)}, to);

  size_t left = loops.size();
  for (unsigned dim : llvm::reverse(llvm::seq(to.size())))
    for (Size needed = to[dim];
         needed != 1 || (left && loops[left - 1].extent == 1);) {
      if (!left)
        return false;
      if (std::optional<Size> rest = needed.exactDiv(loops[left - 1].extent)) {
        loops[--left].dim = dim;
        needed = *rest;
      } else if (splitLoop(left - 1, needed)) {
        ++left;
      } else {
        return false;
      }
    }
  return left == 0;
}

bool Formula::pad(ArrayRef<Size> from, ArrayRef<Size> low, ArrayRef<Size> to) {
  // An index among the zeros must not be checked.
  if (has(Term::Checked))
    return false;
  coalesce();
  Builder builder(terms[0].element.getContext());
  for (unsigned dim : llvm::seq(to.size())) {
    if (low[dim] == 0 && from[dim] == to[dim])
      continue;
    if (getLoops(dim).size() > 1)
      return false;
    unsigned loop =
        llvm::count_if(loops, [&](Loop &each) { return each.dim < dim; });
    if (getLoops(dim).empty())
      insertLoop(loop, {1, dim});
    loops[loop].extent = to[dim];
    forEachAccess([&](Term &term, auto &steps) {
      Step &step = steps[loop];
      if (term.kind == Term::Index) {
        term.access->offset = term.access->offset - low[dim] * step.stride;
      } else if (step.moves()) {
        step.bound = step.bound.value_or(Step::Bound{0, from[dim]});
        step.bound->shift = step.bound->shift - low[dim];
      }
    });
    Access coordinate{Size(0) - low[dim],
                      SmallVector<Step, 4>(loops.size(), {0})};
    coordinate.steps[loop].stride = 1;
    unsigned value = getRoot();
    unsigned index = add({.kind = Term::Index,
                          .element = builder.getI64Type(),
                          .access = coordinate});
    unsigned inside = add({.kind = Term::Within,
                           .element = builder.getI1Type(),
                           .operands = {index},
                           .size = from[dim]});
    add({Term::Masked, terms[value].element, {inside, value}});
  }
  return true;
}
