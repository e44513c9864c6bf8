//===- Schedule.h - Groups of loops, in launch order ------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_FUSION_SCHEDULE_H
#define HEDDLE_TRANSFORMS_FUSION_SCHEDULE_H

#include "Formula.h"
#include "heddle/Target/Gpu.h"

#include <deque>
#include <set>

namespace heddle::fusion {

struct Group;

/// The memory of one value. Several may come to share a `host`.
struct Buffer {
  graph::TensorType type;
  /// "host" or a directory; null for the device.
  mlir::StringAttr memory = nullptr;
  /// The function's argument, of which this is the old or the new contents.
  mlir::Value argument = nullptr;
  /// For its new contents, the buffer of the old ones.
  Buffer *overwrites = nullptr;
  /// It outlives the plan: it is a result, or an argument's new contents.
  bool isDelivered = false;
  /// The last group to write it, and all that read it.
  Group *writer = nullptr;
  SmallVector<Group *> readers = {};
  Buffer *host = nullptr;
  /// How often an argument repeats each element by strides of 0. If that is
  /// never, it has no memory, even for a load that ignores those dimensions.
  Size repeats = 1;

  Buffer *getHost() { return host ? host = host->getHost() : this; }
};

/// What becomes one step: a launch, or an end of a flight, which is a
/// collective or a transfer.
struct Group {
  enum Kind : uint8_t {
    Maps,
    Reduction,
    Contraction,
    Scatter,
    Call,
    Start,
    Done
  };

  Kind kind;
  /// The op that began it.
  mlir::Operation *op;
  /// One nest of loops; for a call, one for each operand. That is a load or a
  /// store where the kernel gets a window, and otherwise a prologue or an
  /// epilogue, which starts from what is `Given`. Both ends of a flight load a
  /// span of each source, and store one of each target.
  SmallVector<Formula, 1> nests;
  /// Why it stands apart from its neighbours.
  SmallVector<std::string> reasons = {};
  unsigned position = 0;
  bool hasDependents = false;
  /// It lies between the two ends of a flight, which it hides.
  bool fillsFlight = false;
  bool isOnHost = false;
  /// For a `Done`, its `Start`.
  Group *start = nullptr;

  /// Whether its kernel is generated from its one nest.
  bool isGenerated() const { return kind < Call; }
  bool isFlight() const { return kind > Call; }
  /// Whether it runs on the host, and reaches other memory than the host's.
  bool isStreamed() const;

  template <typename Visit>
  void forEachTerm(Visit visit) {
    for (Formula &nest : nests)
      for (Term &term : nest.terms)
        visit(term);
  }
  void explain(const llvm::Twine &reason);
  /// Such as "the reduction at model.py:12".
  std::string describe() const;
};

/// What a report calls a graph's op.
std::string getName(mlir::Operation *op);

class Schedule {
public:
  Schedule(const Gpu *gpu, Typical typical, bool merges, int64_t chunk)
      : gpu(gpu), typical(typical), merges(merges), chunk(chunk) {}

  Buffer *addBuffer(Buffer buffer) {
    return &buffers.emplace_back(std::move(buffer));
  }

  /// Adds work that may read all that was added before. It joins an earlier
  /// group if it can.
  void add(Group group);
  /// The same, but adds nothing if it cannot.
  bool join(Group &group);
  /// Adds the start of a flight for `op`, or the end of one.
  Group *start(mlir::Operation *op, SmallVector<Formula, 1> spans);
  void end(Group *start);

  /// The groups in order, without needless stores. Buffers then have their
  /// hosts.
  SmallVector<Group *> finish();

  const Gpu *const gpu;
  const Typical typical;
  const bool merges;
  /// The most elements that the host streams at once.
  const int64_t chunk;

private:
  void record(Group &group, Group &work);
  void putLast(Group &group);
  bool join(Group &group, Group &into, const Term &pivot);
  /// Shares out a reduction among more blocks, and gives the group that adds up
  /// their parts; or null, if it has blocks enough.
  Group *split(Group &group);
  /// The steps that run a streamed group chunk by chunk, in the host's memory.
  SmallVector<Group *> stream(Group &group);

  std::deque<Buffer> buffers;
  std::deque<Group> groups;
  unsigned clock = 0;
  /// The positions of the flights that have not ended.
  std::set<unsigned> flights;
  /// In order, the groups that were put into those.
  SmallVector<Group *> inFlight;
};

/// Adds the terms of `nest` to those of `into`, in whose loops `pivot` and
/// `match` then touch the same element. If it cannot, it says why and spoils
/// `into`.
std::optional<llvm::StringRef> mergeNests(Formula &into, const Term &match,
                                          Formula nest, const Term &pivot,
                                          Typical typical);

/// Whether nothing that runs along the reduced loops needs a reduction's
/// result.
bool isOnePass(const Formula &nest);

/// Lets buffers that hold the same value share memory, and drops their copies.
void shareStorage(ArrayRef<Group *> groups);

/// Moves up the copies over arguments that remain, which were added last, so
/// that a model's new parameters do not all wait beside the old ones.
void hoistLastCopies(SmallVector<Group *> &groups);

} // namespace heddle::fusion

#endif // HEDDLE_TRANSFORMS_FUSION_SCHEDULE_H
