//===- ShareStorage.cpp - Let a copy live where its source does -----------===//
//
// Every value starts with a buffer of its own, so updates in place and results
// are copies, and grouping need not think of overwriting. Most of those copies
// go here: two buffers with the same contents share memory unless one changes
// while the other is still needed. In the same way an all-reduce comes to write
// over a source that nothing needs any more.
//
//===----------------------------------------------------------------------===//

#include "Schedule.h"

#include "Coll/Coll.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

namespace {
/// When a buffer is written and needed, by the positions of groups.
struct Life {
  struct Write {
    int position;
    /// The buffers in which that element then has the same value and address.
    SmallVector<Buffer *, 1> twins;
  };

  SmallVector<Write, 1> writes;
  SmallVector<int> uses;
  int first = -1, last = -1;
};

class Sharer {
public:
  explicit Sharer(ArrayRef<Group *> groups) {
    for (auto [position, group] : llvm::enumerate(groups))
      for (const Formula &nest : group->nests)
        for (const Term &term : nest.terms)
          if (term.reads() || term.writes())
            note(term, nest, position);
  }

  void share(Formula &nest) {
    for (const Term &term : nest.terms)
      if (term.kind == Term::Store)
        for (Buffer *twin : findTwins(term, nest))
          merge(twin->getHost(), term.buffer->getHost());
    SmallVector<Buffer *> stored;
    DenseSet<const Term *> needless;
    for (const Term &term : nest.terms) {
      if (term.kind != Term::Store || term.operands.empty())
        continue;
      const Term &value = nest.terms[term.operands[0]];
      for (Buffer *twin : findTwins(term, nest))
        if (twin->getHost() == term.buffer->getHost() &&
            (twin == value.buffer || llvm::is_contained(stored, twin)))
          needless.insert(&term);
      stored.push_back(term.buffer);
    }
    if (!needless.empty())
      nest.prune([&](const Term &term) {
        return term.writes() && !needless.contains(&term);
      });
  }

  /// Lets each target of an all-reduce be its source, where that is free.
  bool reduceInPlace(const Group &flight, int start, int done) {
    bool changed = false;
    size_t count = flight.nests.size() / 2;
    llvm::SmallDenseMap<Buffer *, unsigned> spans;
    for (const Formula &span : flight.nests)
      ++spans[span.terms[0].buffer->getHost()];
    for (size_t index : llvm::seq(count)) {
      const Term &source = flight.nests[index].terms[0],
                 &target = flight.nests[count + index].terms[0];
      Life &life = lives[source.buffer];
      if (source.access != target.access || life.last != done ||
          spans[source.buffer->getHost()] > 1 ||
          llvm::count_if(life.uses, [&](int use) { return use >= start; }) > 2)
        continue;
      life.last = start - 1;
      if (merge(source.buffer->getHost(), target.buffer->getHost()))
        changed = true;
      else
        life.last = done;
    }
    return changed;
  }

private:
  static SmallVector<Buffer *, 1> findTwins(const Term &store,
                                            const Formula &nest) {
    SmallVector<Buffer *, 1> twins;
    if (store.kind != Term::Store || store.operands.empty())
      return twins;
    for (auto [index, term] : llvm::enumerate(nest.terms))
      if (&term != &store && term.access == store.access &&
          (term.kind == Term::Load
               ? index == store.operands[0]
               : term.kind == Term::Store && term.operands == store.operands))
        twins.push_back(term.buffer);
    return twins;
  }

  void note(const Term &term, const Formula &nest, int position) {
    auto [entry, isNew] = lives.try_emplace(term.buffer);
    Life &life = entry->second;
    if (isNew) {
      life.first = term.writes() ? position : -1;
      tenants[term.buffer].push_back(term.buffer);
    }
    life.last = term.buffer->isDelivered ? INT_MAX : position;
    life.uses.push_back(position);
    if (term.writes())
      life.writes.push_back({position, findTwins(term, nest)});
    // An argument's new contents live in it from the start.
    if (Buffer *old = term.buffer->overwrites; old && isNew) {
      term.buffer->host = old;
      tenants[old].push_back(term.buffer);
      updated.insert(old);
    }
  }

  /// Whether a tenant of `writer` changes the memory while one of `reader`
  /// needs it.
  bool disturbs(Buffer *writer, Buffer *reader) {
    for (Buffer *changed : tenants[writer])
      for (const Life::Write &write : lives[changed].writes)
        for (Buffer *needed : tenants[reader])
          if (const Life &life = lives[needed];
              life.first <= write.position && write.position <= life.last &&
              llvm::none_of(write.twins, [&](Buffer *twin) {
                return twin == needed ||
                       (twin->overwrites == needed && twin != changed);
              }))
            return true;
    return false;
  }

  bool merge(Buffer *host, Buffer *guest) {
    auto isExternal = [](Buffer *buffer) {
      return buffer->argument || buffer->isDelivered;
    };
    if (isExternal(guest))
      std::swap(host, guest);
    if (host == guest || isExternal(guest) || host->memory != guest->memory ||
        (host->argument && !updated.contains(host)) ||
        host->type.getNumElements() != guest->type.getNumElements() ||
        tenants[host].size() > kMaxTenants || disturbs(host, guest) ||
        disturbs(guest, host))
      return false;
    guest->host = host;
    SmallVector<Buffer *, 1> moved = std::move(tenants[guest]);
    llvm::append_range(tenants[host], moved);
    return true;
  }

  static constexpr unsigned kMaxTenants = 256;
  DenseMap<Buffer *, Life> lives;
  DenseMap<Buffer *, SmallVector<Buffer *, 1>> tenants;
  DenseSet<Buffer *> updated;
};
} // namespace

void fusion::shareStorage(ArrayRef<Group *> groups) {
  Sharer sharer(groups);
  auto dropCopies = [&] {
    for (Group *group : groups)
      for (Formula &nest : group->nests)
        sharer.share(nest);
  };
  dropCopies();
  // This comes second, since a dropped copy saves more.
  DenseMap<Group *, int> starts;
  bool changed = false;
  for (auto [position, group] : llvm::enumerate(groups))
    if (group->kind == Group::Start)
      starts[group] = position;
    else if (isa<coll::AllReduceOp>(group->op))
      changed |= sharer.reduceInPlace(*group, starts[group->start], position);
  if (changed)
    dropCopies();
}

/// Whether all that a group does is to copy new contents over an argument's.
static bool isLastCopy(const Group &group) {
  return group.kind == Group::Maps && !group.nests[0].terms.empty() &&
         llvm::all_of(group.nests[0].terms, [](const Term &term) {
           return term.kind == Term::Load || (term.kind == Term::Store &&
                                              term.buffer->getHost()->argument);
         });
}

void fusion::hoistLastCopies(SmallVector<Group *> &groups) {
  DenseMap<Buffer *, unsigned> lastUses;
  for (auto [index, group] : llvm::enumerate(groups)) {
    group->position = index;
    if (isLastCopy(*group)) {
      unsigned earliest = 0;
      bool isStaged = false;
      group->forEachTerm([&](Term &term) {
        earliest = std::max(earliest, lastUses.lookup(term.buffer->getHost()));
        isStaged |= !term.buffer->getHost()->argument;
      });
      group->position = isStaged ? earliest : index;
    }
    group->forEachTerm([&, group = group](Term &term) {
      if (term.buffer)
        lastUses[term.buffer->getHost()] = group->position;
    });
  }
  llvm::stable_sort(groups, [](Group *lhs, Group *rhs) {
    return lhs->position < rhs->position;
  });
}
