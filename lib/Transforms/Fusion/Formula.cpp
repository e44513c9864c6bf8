//===- Formula.cpp - Terms, and the loops around them ---------------------===//

#include "Formula.h"
#include "Schedule.h"

using namespace mlir;
using namespace heddle::fusion;

Formula Formula::of(ArrayRef<Size> shape, Term term) {
  Formula formula;
  for (auto [dim, extent] : llvm::enumerate(shape))
    formula.loops.push_back({extent, static_cast<unsigned>(dim)});
  formula.terms.push_back(std::move(term));
  formula.coalesce();
  return formula;
}

Formula Formula::load(Buffer *buffer, Type element, const Window &window) {
  Access access{window.offset, {}};
  for (const Size &stride : window.strides)
    access.steps.push_back({stride});
  return of(window.shape, {.kind = Term::Load,
                           .element = element,
                           .buffer = buffer,
                           .access = access});
}

Formula Formula::span(Term::Kind kind, Buffer *buffer, const Size &offset,
                      const Size &count) {
  return {{{count}},
          {{.kind = kind,
            .element = buffer->type.getElementType(),
            .buffer = buffer,
            .access = Access{offset, {{1}}}}}};
}

//===----------------------------------------------------------------------===//
// Terms
//===----------------------------------------------------------------------===//

bool Formula::has(Term::Kind kind) const {
  return llvm::any_of(terms,
                      [&](const Term &term) { return term.kind == kind; });
}

bool Formula::isFull(const Term &term) const {
  return term.kind == Term::Load &&
         llvm::all_of(llvm::seq(loops.size()), [&](unsigned loop) {
           return term.access->steps[loop].moves() || !varies(loop);
         });
}

size_t Formula::countArgumentBytes() const {
  // A view is an address, and an extent and a stride for each loop.
  return llvm::count_if(terms, std::mem_fn(&Term::buffer)) *
         (8 + 16 * loops.size());
}

const Term *Formula::findLargestLoad(Typical typical) const {
  const Term *largest = nullptr;
  double most = 0;
  for (const Term &term : terms) {
    if (term.kind != Term::Load)
      continue;
    double elements = 1;
    for (auto [loop, step] : llvm::zip(loops, term.access->steps))
      elements *= step.moves() ? std::max<int64_t>(typical(loop.extent), 2) : 1;
    if (elements > most)
      std::tie(largest, most) = std::pair(&term, elements);
  }
  return largest;
}

SmallVector<unsigned> Formula::getStages() const {
  SmallVector<unsigned> stages;
  for (const Term &term : terms) {
    unsigned stage = 0;
    for (unsigned operand : term.operands)
      stage = std::max(stage, stages[operand]);
    stages.push_back(stage + term.reduces());
  }
  return stages;
}

SmallVector<bool> Formula::findUnreduced() const {
  SmallVector<unsigned> reduced = getLoops(Role::Reduced);
  SmallVector<bool> found;
  for (const Term &term : terms) {
    auto moves = [&](unsigned loop) {
      return term.access->steps[loop].moves();
    };
    auto changes = [&](unsigned operand) { return found[operand]; };
    found.push_back(!term.reduces() &&
                    ((term.access && llvm::any_of(reduced, moves)) ||
                     llvm::any_of(term.operands, changes)));
  }
  return found;
}

unsigned Formula::add(Term term) {
  auto found = llvm::find(terms, term);
  if (found != terms.end())
    return found - terms.begin();
  terms.push_back(std::move(term));
  return getRoot();
}

unsigned Formula::add(const Formula &other) {
  SmallVector<unsigned> moved;
  for (Term term : other.terms) {
    for (unsigned &operand : term.operands)
      operand = moved[operand];
    moved.push_back(add(std::move(term)));
  }
  return moved.back();
}

void Formula::prune(function_ref<bool(const Term &)> isWanted) {
  auto live = llvm::map_to_vector(terms, isWanted);
  for (unsigned index : llvm::reverse(llvm::seq(terms.size())))
    for (unsigned operand : terms[index].operands)
      live[operand] = live[operand] || live[index];
  SmallVector<unsigned> moved(terms.size());
  std::vector<Term> kept;
  for (auto [index, term] : llvm::enumerate(terms)) {
    if (!live[index])
      continue;
    for (unsigned &operand : term.operands)
      operand = moved[operand];
    moved[index] = kept.size();
    kept.push_back(std::move(term));
  }
  terms = std::move(kept);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

SmallVector<unsigned> Formula::getLoops(unsigned dim) const {
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(loops.size()),
      [&](unsigned loop) { return loops[loop].dim == dim; });
}

SmallVector<unsigned> Formula::getLoops(Role role) const {
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(loops.size()),
      [&](unsigned loop) { return loops[loop].role == role; });
}

bool Formula::isBounded(unsigned loop) const {
  return llvm::any_of(terms, [&](const Term &term) {
    return term.access && term.access->steps[loop].bound;
  });
}

bool Formula::varies(unsigned loop) const {
  return llvm::any_of(terms, [&](const Term &term) {
    return term.access && term.access->steps[loop].moves();
  });
}

bool Formula::isFlat() const {
  Formula flat = *this;
  for (Loop &loop : flat.loops)
    loop.dim = 0;
  flat.coalesce();
  return flat.loops.size() <= 1 &&
         llvm::all_of(flat.terms, [](const Term &term) {
           return !term.access ||
                  llvm::all_of(term.access->steps, [](const Step &step) {
                    return step == Step{0} || step == Step{1};
                  });
         });
}

void Formula::insertLoop(unsigned at, Loop loop) {
  loops.insert(loops.begin() + at, std::move(loop));
  forEachAccess(
      [&](Term &, auto &steps) { steps.insert(steps.begin() + at, Step{0}); });
}

bool Formula::splitLoop(unsigned loop, const Size &inner) {
  std::optional<Size> outer = loops[loop].extent.exactDiv(inner);
  if (!outer || isBounded(loop))
    return false;
  insertLoop(loop, loops[loop]);
  loops[loop].extent = *outer;
  loops[loop + 1].extent = inner;
  forEachAccess([&](Term &, auto &steps) {
    steps[loop].stride = steps[loop + 1].stride * inner;
  });
  return true;
}

void Formula::reorder(ArrayRef<unsigned> order) {
  auto pick = [&](auto &items) {
    std::remove_reference_t<decltype(items)> picked;
    for (unsigned index : order)
      picked.push_back(std::move(items[index]));
    items = std::move(picked);
  };
  pick(loops);
  forEachAccess([&](Term &, auto &steps) { pick(steps); });
}

void Formula::coalesce() {
  SmallVector<unsigned> kept;
  for (unsigned inner : llvm::seq(loops.size())) {
    Loop &loop = loops[inner];
    if (loop.extent == 1 && !isBounded(inner))
      continue;
    auto continues = [&](unsigned outer) {
      return loops[outer].dim == loop.dim && loops[outer].role == loop.role &&
             loops[outer].axis == loop.axis && !isBounded(outer) &&
             !isBounded(inner) && llvm::all_of(terms, [&](const Term &term) {
               return !term.access ||
                      term.access->steps[outer].stride ==
                          term.access->steps[inner].stride * loop.extent;
             });
    };
    if (!kept.empty() && continues(kept.back()))
      loop.extent = loop.extent * loops[kept.pop_back_val()].extent;
    kept.push_back(inner);
  }
  if (kept.size() < loops.size())
    reorder(kept);
}

bool Formula::flatten(unsigned rank) {
  coalesce();
  for (unsigned dim : llvm::seq(rank))
    if (dim == loops.size() || loops[dim].dim > dim)
      insertLoop(dim, {1, dim});
    else if (loops[dim].dim < dim)
      return false;
  return loops.size() == rank;
}

Window Formula::getWindow(const Term &term) const {
  Window window{term.access->offset, {}, {}};
  for (auto [loop, step] : llvm::zip(loops, term.access->steps)) {
    window.shape.push_back(step.bound ? step.bound->extent : loop.extent);
    window.strides.push_back(step.stride);
  }
  return window;
}

bool heddle::fusion::align(Formula &lhs, Formula &rhs) {
  // From the innermost loop outwards, so that both splits and insertions leave
  // the finished loops at the end.
  for (size_t done = 0; done < std::max(lhs.loops.size(), rhs.loops.size());
       ++done) {
    auto next = [&](Formula &formula) -> Loop * {
      size_t left = formula.loops.size() - done;
      return left ? &formula.loops[left - 1] : nullptr;
    };
    auto follow = [&](Formula &formula, const Loop *other) {
      if (!other)
        return false;
      Loop *own = next(formula);
      if (other->extent == 1) {
        formula.insertLoop(formula.loops.size() - done, *other);
        return true;
      }
      return own && own->dim == other->dim &&
             formula.splitLoop(formula.loops.size() - done - 1, other->extent);
    };
    Loop *left = next(lhs), *right = next(rhs);
    if (left && right && left->dim == right->dim &&
        left->extent == right->extent)
      continue;
    // Of two unit loops, that of the later dimension comes first.
    bool rightLeads =
        right && (!left || right->dim > left->dim ||
                  (right->dim == left->dim && right->extent == 1));
    bool leftLeads = left && !rightLeads &&
                     (!right || left->dim > right->dim || left->extent == 1);
    if (!(!leftLeads && follow(lhs, right)) &&
        !(!rightLeads && follow(rhs, left)))
      return false;
  }
  return true;
}
