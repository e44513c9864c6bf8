//===- BucketCollectives.cpp - Move small tensors together ----------------===//

#include "Sequence.h"
#include "Starts.h"
#include "Traffic.h"

#include "heddle/Transforms/Coll/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_BUCKETCOLLECTIVESPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

static std::string joinCauses(ArrayRef<StartOpInterface> starts) {
  constexpr size_t kMaxCauses = 3;
  SetVector<StringRef> causes;
  for (StartOpInterface start : starts)
    if (!start.getCause().empty())
      causes.insert(start.getCause());
  std::string text =
      llvm::join(causes.getArrayRef().take_front(kMaxCauses), "; ");
  if (causes.size() > kMaxCauses)
    text += "; and " + std::to_string(causes.size() - kMaxCauses) + " more";
  return text;
}

namespace {
struct Bucket {
  SmallVector<StartOpInterface> starts;
  bool fetches = false;
  double bytes = 0;
  /// The first of its members' dones, which is where all will be waited for.
  Operation *done = nullptr;
};

/// Fetches join the first of their bucket, and other starts the last.
class Bucketer {
public:
  Bucketer(func::FuncOp function, double minBytes, double maxBytes)
      : function(function), scale(function), minBytes(minBytes),
        maxBytes(maxBytes),
        windows{scale.getWindow(false), scale.getWindow(true)} {}

  void run() {
    SmallVector<StartOpInterface> starts;
    for (auto [position, op] : llvm::enumerate(function.front())) {
      positions[&op] = position;
      auto start = dyn_cast<StartOpInterface>(op);
      if (!start || isPinned(start) || op.getNumOperands() != 1 ||
          op.hasAttr(kChunkAttr))
        continue;
      starts.push_back(start);
      totals[getKey(start)] += scale.getBytes(start);
    }
    for (StartOpInterface start : starts)
      add(start);
    for (const Bucket &bucket : buckets)
      if (bucket.starts.size() > 1)
        merge(bucket);
    // This brings the links before a fetch up to its bucket.
    hoistOperands(function.front());
  }

private:
  using Key = std::tuple<Route, Type, unsigned>;

  static Key getKey(StartOpInterface start) {
    return {getRoute(start), graph::getElement(start->getOperand(0)),
            isFetch(start)};
  }

  /// One bucket for all would overlap nothing, and hold all its tensors whole.
  /// Only an all-reduce holds no more than its results will.
  double getLimit(StartOpInterface start, const Key &key) const {
    // Nor may what the others hold grow with the number of layers.
    constexpr double kAlwaysSmall = 1 << 20;
    double typical = windows[isFetch(start)] / 2, total = totals.lookup(key);
    double share = isa<AllReduceOp>(*start)
                       ? total / 8
                       : std::min(total / 32, std::max(typical, kAlwaysSmall));
    return std::min(std::max(share, minBytes), maxBytes);
  }

  /// From which position on `tensor` can be had.
  size_t getPosition(Value tensor) const {
    Operation *source = skipLinks(tensor).getDefiningOp();
    if (Bucket *bucket = awaited.lookup(source))
      source = bucket->done;
    return source ? positions.at(source) + 1 : 0;
  }

  bool canJoin(StartOpInterface start, const Bucket &bucket) const {
    return bucket.fetches ? getPosition(start->getOperand(0)) <=
                                positions.at(bucket.starts.front())
                          : positions.at(start) < positions.at(bucket.done);
  }

  void add(StartOpInterface start) {
    Key key = getKey(start);
    double bytes = scale.getBytes(start), limit = getLimit(start, key);
    // A large tensor gains nothing, and should not end the small ones' bucket.
    if (bytes > limit / 2)
      return;
    Bucket *&bucket = open[key];
    Operation *done = start.getDone();
    if (!bucket || bucket->bytes + bytes > limit || !canJoin(start, *bucket))
      bucket = &buckets.emplace_back(
          Bucket{.fetches = isFetch(start), .done = done});
    bucket->starts.push_back(start);
    bucket->bytes += bytes;
    if (positions.at(done) < positions.at(bucket->done))
      bucket->done = done;
    awaited[done] = bucket;
  }

  static void merge(const Bucket &bucket) {
    auto cause =
        StringAttr::get(bucket.done->getContext(), joinCauses(bucket.starts));
    mergeStarts(bucket.starts,
                bucket.fetches ? bucket.starts.front() : bucket.starts.back(),
                bucket.done)
        ->setAttr("cause", cause);
  }

  func::FuncOp function;
  Scale scale;
  double minBytes, maxBytes;
  /// By whether the starts are fetches.
  std::array<double, 2> windows;
  DenseMap<Operation *, size_t> positions;
  DenseMap<Key, double> totals;
  std::deque<Bucket> buckets;
  DenseMap<Key, Bucket *> open;
  DenseMap<Operation *, Bucket *> awaited;
};

struct BucketCollectives
    : heddle::impl::BucketCollectivesPassBase<BucketCollectives> {
  using Base::Base;

  void runOnOperation() override {
    for (func::FuncOp function : findCommunicating(getOperation()))
      Bucketer(function, minBytes, maxBytes).run();
  }
};
} // namespace

} // namespace heddle::coll
