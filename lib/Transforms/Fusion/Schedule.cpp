//===- Schedule.cpp - Which loops share a launch --------------------------===//

#include "Schedule.h"
#include "Tiling.h"

#include "Plan/Plan.h"

#include "llvm/Support/Path.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

/// A sibling's results take memory from its group's launch on, so that must be
/// near.
constexpr unsigned kMaxSiblingDistance = 16, kMaxSiblings = 4;
/// These keep a kernel within a GPU's registers and its 4 KiB of arguments.
constexpr unsigned kMaxTerms = 256, kMaxArgumentBytes = 2048;

std::string fusion::getName(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::string>(op)
      .Case([](graph::MapOp map) { return map.getName().str(); })
      .Case([](graph::ReduceOp reduce) {
        return ("reduce " + stringifyEnum(reduce.getKind())).str();
      })
      .Case([](graph::CallOp call) {
        auto module = SymbolTable::lookupNearestSymbolFrom<ModuleOp>(
            call, call.getKernelAttr());
        return graph::getFunction(module).getName().str();
      })
      .Default(op->getName().stripDialect().str());
}

void Group::explain(const Twine &reason) {
  if (!llvm::is_contained(reasons, reason.str()))
    reasons.push_back(reason.str());
}

bool Group::isStreamed() const {
  return isOnHost && llvm::any_of(nests[0].terms, [](const Term &term) {
           return (term.reads() || term.writes()) &&
                  !(term.buffer->memory && term.buffer->memory == plan::kHost);
         });
}

std::string Group::describe() const {
  std::string text = getName(op);
  if (auto place = op->getLoc()->findInstanceOf<FileLineColRange>())
    text += (" at " + llvm::sys::path::filename(place.getFilename()) + ":" +
             Twine(place.getStartLine()))
                .str();
  return text;
}

/// Orders a nest's loops by role and then as they lie in memory, so that as
/// many as possible merge.
static void normalize(Formula &nest, Typical typical) {
  const Term *last = &nest.terms.back(), *load = nest.findLargestLoad(typical);
  auto distance = [&](const Term *term, unsigned loop) {
    return term && term->access ? -std::abs(static_cast<double>(typical(
                                      term->access->steps[loop].stride)))
                                : 0;
  };
  for (Loop &loop : nest.loops)
    loop.dim = 0;
  nest.sortLoops([&](unsigned loop) {
    return std::tuple(nest.loops[loop].role, distance(last, loop),
                      distance(load, loop));
  });
  nest.coalesce();
}

/// Whether a map can make a known value of an element that a called kernel
/// never wrote, as `where(mask, out, 0)` does. An epilogue would not store
/// that.
static bool hidesUnwritten(const Formula &nest) {
  SmallVector<bool> isGiven;
  for (const Term &term : nest.terms) {
    auto given = [&](unsigned operand) { return isGiven[operand]; };
    isGiven.push_back(term.kind == Term::Given ||
                      llvm::any_of(term.operands, given));
    if (isGiven.back() && term.kind == Term::Masked && !given(term.operands[0]))
      return true;
    if (term.kind == Term::Store && !isGiven.back())
      return true;
    if (term.kind != Term::Map || !isGiven.back())
      continue;
    Block *body = cast<graph::MapOp>(term.op).getBody();
    DenseSet<Value> derived;
    for (auto [operand, argument] :
         llvm::zip(term.operands, body->getArguments()))
      if (given(operand))
        derived.insert(argument);
    auto isDerived = [&](Value value) { return derived.contains(value); };
    for (Operation &op : *body) {
      if (!op.getNumRegions() && llvm::none_of(op.getOperands(), isDerived))
        continue;
      if (isa<arith::SelectOp>(op)
              ? !isDerived(op.getOperand(0))
              : isa<arith::AndIOp, arith::OrIOp, arith::MulIOp>(op) &&
                    llvm::any_of(op.getOperands(), [&](Value value) {
                      return !isDerived(value) &&
                             !matchPattern(value, m_Constant());
                    }))
        return true;
      derived.insert_range(op.getResults());
    }
  }
  return false;
}

/// Why the merged `nest` would make a poor kernel of this kind, or none at all.
static std::optional<StringRef> findFault(Formula &nest, Group::Kind kind,
                                          unsigned rank, const Gpu *gpu,
                                          Typical typical) {
  if (kind == Group::Call) {
    for (Loop &loop : nest.loops)
      loop.dim = loop.axis;
    nest.sortLoops([&](unsigned loop) { return nest.loops[loop].dim; });
    if (!nest.flatten(rank))
      return "it splits a dimension of the kernel's result";
    for (Loop &loop : nest.loops)
      loop.axis = loop.dim;
    if (nest.has(Term::Checked) || hidesUnwritten(nest))
      return "it would also give elements that the kernel may not write";
  } else {
    normalize(nest, typical);
  }
  if (nest.terms.size() > kMaxTerms || nest.loops.size() > graph::kMaxRank ||
      nest.countArgumentBytes() > kMaxArgumentBytes)
    return "the kernel would grow too large";
  if (kind == Group::Contraction && !isOnePass(nest))
    return "it repeats the product's elements";
  if (kind == Group::Contraction &&
      (isFragmented(nest, nest.getLoops(Role::Row), typical) ||
       isFragmented(nest, nest.getLoops(Role::Column), typical)))
    return "it would cut the product into narrow tiles";
  if (kind == Group::Reduction && !isOnePass(nest) &&
      chooseParts(nest, gpu, typical) > 1)
    return "its few long rows must be shared out among blocks";
  return std::nullopt;
}

/// Whether `group` reads memory that it writes, other than each element just
/// before. A called kernel may store an element twice.
static bool hasHazard(Group &group) {
  bool found = false;
  group.forEachTerm([&](Term &store) {
    if (store.writes())
      group.forEachTerm([&](Term &load) {
        found |= load.reads() &&
                 (load.buffer == store.buffer ||
                  (load.buffer == store.buffer->overwrites &&
                   (group.kind == Group::Call || load.access != store.access)));
      });
  });
  return found;
}

/// Calls `visit` with each group that `work` must follow.
template <typename Visit>
static void forEachDependency(Group &work, Visit visit) {
  work.forEachTerm([&](Term &term) {
    if (term.buffer && term.buffer->writer)
      visit(term.buffer->writer);
    if (term.writes() && term.buffer->overwrites)
      llvm::for_each(term.buffer->overwrites->readers, visit);
  });
}

void Schedule::record(Group &group, Group &work) {
  forEachDependency(work, [&](Group *earlier) {
    earlier->hasDependents |= earlier != &group;
  });
  work.forEachTerm([&](Term &term) {
    if (term.writes())
      term.buffer->writer = &group;
    else if (term.reads() && (term.buffer->readers.empty() ||
                              term.buffer->readers.back() != &group))
      term.buffer->readers.push_back(&group);
  });
}

void Schedule::putLast(Group &group) {
  group.position = ++clock;
  if (!flights.empty())
    inFlight.push_back(&group);
}

bool Schedule::join(Group &group, Group &into, const Term &pivot) {
  bool isSibling = pivot.buffer->writer != &into;
  auto refuse = [&](StringRef why) {
    if (!isSibling)
      group.explain("apart from " + into.describe() + ": " + why);
    return false;
  };
  if (into.isFlight() || into.isOnHost != group.isOnHost)
    return false;
  // Only an epilogue gains more by leaving a flight than it would hide there.
  if (flights.upper_bound(into.position) != flights.end() &&
      (isSibling || group.kind != Group::Maps))
    return refuse("it runs while a collective or a transfer does");
  if (into.kind == Group::Scatter)
    return refuse("a scatter's result is complete only when it ends");
  if (into.kind > Group::Reduction && (isSibling || group.kind != Group::Maps))
    return refuse("a reduction needs more than one tile of it");
  // A group that nothing depends on yet can wait for what the work needs.
  bool mustWait = false;
  forEachDependency(group, [&](Group *earlier) {
    mustWait |= earlier->position > into.position;
  });
  if (mustWait && into.hasDependents)
    return refuse("it also needs the result of a later launch");
  if (mustWait && into.fillsFlight)
    return refuse("that launch runs while a collective or a transfer does");

  auto isMatch = [&](const Term &term) {
    return term.buffer == pivot.buffer &&
           term.kind == (isSibling ? Term::Load : Term::Store);
  };
  Formula *nest = llvm::find_if(into.nests, [&](const Formula &each) {
    return llvm::any_of(each.terms, isMatch);
  });
  if (nest == into.nests.end())
    return false;
  const Term &match = *llvm::find_if(nest->terms, isMatch);
  if (isSibling && !nest->isFull(match))
    return false;
  if (into.kind == Group::Call && !nest->has(Term::Given))
    return refuse(
        "the kernel does more with that tensor than store tiles in a new one");
  Formula merged = *nest;
  if (std::optional<StringRef> why =
          mergeNests(merged, match, group.nests[0], pivot, typical))
    return refuse(*why);
  Group::Kind kind = std::max(into.kind, group.kind);
  if (auto why = findFault(merged, kind, nest->loops.size(), gpu, typical))
    return refuse(*why);

  std::swap(merged, *nest);
  if (hasHazard(into)) {
    std::swap(merged, *nest);
    return refuse("the launch would read what it writes");
  }
  if (into.isStreamed() && !nest->isFlat()) {
    std::swap(merged, *nest);
    return refuse("the launch could not run in chunks");
  }
  into.kind = kind;
  if (mustWait)
    putLast(into);
  record(into, group);
  return true;
}

bool Schedule::join(Group &group) {
  if (!merges || group.kind > Group::Reduction)
    return false;
  Formula &nest = group.nests[0];
  normalize(nest, typical);
  // The latest producer comes first, and then the latest readers of its inputs.
  SmallVector<std::pair<Group *, const Term *>> producers, siblings;
  for (const Term &term : nest.terms) {
    if (term.kind != Term::Load || term.isLate)
      continue;
    if (term.buffer->writer)
      producers.emplace_back(term.buffer->writer, &term);
    for (Group *reader : ArrayRef(term.buffer->readers).take_back(kMaxSiblings))
      if (nest.isFull(term) && reader != term.buffer->writer &&
          reader->position + kMaxSiblingDistance >= clock)
        siblings.emplace_back(reader, &term);
  }
  for (auto *candidates : {&producers, &siblings}) {
    llvm::sort(*candidates, [](const auto &lhs, const auto &rhs) {
      return std::pair(rhs.first->position, lhs.second) <
             std::pair(lhs.first->position, rhs.second);
    });
    for (auto [into, pivot] : *candidates)
      if (join(group, *into, *pivot))
        return true;
  }
  return false;
}

void Schedule::add(Group work) {
  if (join(work))
    return;
  Group &group = groups.emplace_back(std::move(work));
  if (group.isGenerated())
    normalize(group.nests[0], typical);
  putLast(group);
  record(group, group);
}

Group *Schedule::start(Operation *op, SmallVector<Formula, 1> spans) {
  add({Group::Start, op, std::move(spans)});
  flights.insert(clock);
  return &groups.back();
}

void Schedule::end(Group *start) {
  while (!inFlight.empty() && inFlight.back()->position > start->position)
    inFlight.pop_back_val()->fillsFlight = true;
  flights.erase(start->position);
  add({.kind = Group::Done,
       .op = start->op,
       .nests = start->nests,
       .start = start});
}

/// Makes maps of a group whose reductions turned out to be dead, unless some of
/// its stores are of one element a row.
static void forgetReductions(Group &group, Typical typical) {
  Formula &nest = group.nests[0];
  for (auto [term, isUnreduced] : llvm::zip(nest.terms, nest.findUnreduced()))
    if (term.reduces() || (term.writes() && !isUnreduced))
      return;
  for (Loop &loop : nest.loops)
    loop.role = Role::Kept;
  group.kind = Group::Maps;
  normalize(nest, typical);
}

SmallVector<Group *> Schedule::finish() {
  auto order = llvm::to_vector(llvm::make_pointer_range(groups));
  llvm::sort(order, [](Group *lhs, Group *rhs) {
    return lhs->position > rhs->position;
  });
  // From the last group back, so that it is known what is read.
  SmallVector<Group *> live;
  DenseSet<Buffer *> read;
  for (Group *group : order) {
    auto isNeeded = [&](const Term &term) {
      return term.writes() &&
             (term.buffer->isDelivered || read.contains(term.buffer));
    };
    for (Formula &nest : group->nests)
      if (group->isGenerated())
        nest.prune(isNeeded);
      else if (nest.has(Term::Given) && llvm::any_of(nest.terms, isNeeded))
        nest.prune(isNeeded);
    // A flight stays even if nothing here needs it: another stage may.
    if (group->isGenerated() && group->nests[0].terms.empty())
      continue;
    if (group->kind == Group::Reduction)
      forgetReductions(*group, typical);
    group->forEachTerm([&](Term &term) {
      // A scatter or a call may keep some of what was there.
      if (term.reads() || (term.writes() && group->kind >= Group::Scatter))
        read.insert(term.buffer);
    });
    if (Group *sum = split(*group))
      live.push_back(sum);
    live.push_back(group);
  }
  std::ranges::reverse(live);
  shareStorage(live);
  hoistLastCopies(live);
  SmallVector<Group *> steps;
  for (Group *group : live)
    if (group->isStreamed())
      llvm::append_range(steps, stream(*group));
    else if (!group->isGenerated() || !group->nests[0].terms.empty())
      steps.push_back(group);
  return steps;
}
