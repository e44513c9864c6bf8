//===- ThreadRanks.h - Ranks that are threads, and plans for them ---------===//

#ifndef HEDDLE_TEST_RUNTIME_THREADRANKS_H
#define HEDDLE_TEST_RUNTIME_THREADRANKS_H

#include "Plans.h"
#include "heddle-c/Ranks.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <thread>

namespace heddle::test {

/// A transport whose sends end only when they are received, as large ones do.
class Post {
public:
  /// Calls `body` with each rank and its world, side by side.
  void run(int size, const std::function<void(int, HeddleWorld *)> &body) {
    std::vector<std::jthread> threads(size);
    for (int rank = 0; rank < size; ++rank)
      threads[rank] = std::jthread([&, rank] {
        Seat seat = {this, rank};
        HeddleTransport transport = {rank, size, exchange, abort, &seat};
        HeddleWorld *world = nullptr;
        ASSERT_EQ(heddleWorldOpen(&transport, 120, &world), HeddleSuccess);
        body(rank, world);
        heddleWorldDestroy(world);
      });
  }

  size_t packetsSent = 0;

private:
  struct Seat {
    Post *post;
    int rank;
  };
  struct Waiting {
    HeddlePacket packet;
    bool isDone;
  };

  void start(int rank, int channel, const std::shared_ptr<Waiting> &own) {
    auto [data, size, peer, isSent] = own->packet;
    EXPECT_GT(size, 0u);
    packetsSent += isSent;
    auto &others = queues[{channel, peer, rank, !isSent}];
    if (others.empty())
      return queues[{channel, rank, peer, isSent}].push_back(own);
    const HeddlePacket &other = others.front()->packet;
    ASSERT_EQ(size, other.size);
    std::memcpy(isSent ? other.data : data, isSent ? data : other.data, size);
    own->isDone = others.front()->isDone = true;
    others.pop_front();
    changed.notify_all();
  }

  static HeddleOutcome exchange(void *context, int channel,
                                const HeddlePacket *packets, size_t count,
                                double seconds) {
    Seat seat = *static_cast<Seat *>(context);
    Post &post = *seat.post;
    std::unique_lock lock(post.mutex);
    std::vector<std::shared_ptr<Waiting>> started;
    for (size_t i = 0; i < count && !post.reason; ++i)
      post.start(seat.rank, channel,
                 started.emplace_back(new Waiting{packets[i], false}));
    for (const auto &each : started)
      if (!post.changed.wait_for(lock, std::chrono::duration<double>(seconds),
                                 [&] { return each->isDone || post.reason; }))
        return {HeddleOutcomeLate, each->packet.peer, ""};
    if (post.reason &&
        (started.empty() || !std::ranges::all_of(started, &Waiting::isDone)))
      return {HeddleOutcomeAborted, -1, post.reason->c_str()};
    return {};
  }

  static void abort(void *context, const char *reason) {
    Post &post = *static_cast<Seat *>(context)->post;
    std::scoped_lock lock(post.mutex);
    if (!post.reason)
      post.reason = reason;
    post.changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  /// By channel, owner, peer and direction.
  std::map<std::tuple<int, int, int, bool>,
           std::deque<std::shared_ptr<Waiting>>>
      queues;
  std::optional<std::string> reason;
};

/// A plan of flights between vectors, which are all updated arguments.
struct Moves : bundle::PlanT {
  using Kind = bundle::CollectiveKind;
  using Buffers = std::vector<uint32_t>;

  explicit Moves(const char *forTarget,
                 const std::vector<uint32_t> &extents = {}) {
    name = "moves";
    target = forTarget;
    symbols = extents.size();
    for (char letter = 'a'; uint32_t extent : extents) {
      mesh.emplace_back(new bundle::AxisT)->name = letter++;
      mesh.back()->extent = extent;
    }
  }

  uint32_t constant(int64_t a) {
    sizes.emplace_back(bundle::SizeOp::Constant, a, 0);
    return uint32_t(sizes.size() - 1);
  }

  uint32_t add(int64_t length, const std::string &memory = "",
               const char *dtype = "int32", int bits = 32) {
    bundle::ValueT &value = *arguments.emplace_back(new bundle::ValueT);
    value.dtype = dtype;
    value.element_bits = bits;
    value.shape = {constant(length)};
    value.strides = {constant(1)};
    value.updated = value.unaligned = true;
    value.memory = memory;
    return uint32_t(arguments.size() - 1);
  }

  /// These two return the step, for `wait`.
  uint32_t start(Kind kind, Buffers axes, const Buffers &inputs,
                 const Buffers &outputs, Ints peers = {}) {
    bundle::CollectiveT collective;
    collective.kind = kind;
    collective.axes = std::move(axes);
    collective.peers = std::move(peers);
    return addFlight(std::move(collective), inputs, outputs);
  }
  uint32_t transfer(uint32_t from, uint32_t to) {
    return addFlight(bundle::TransferT(), {from}, {to});
  }

  void wait(uint32_t step) {
    bundle::WaitT action;
    action.step = step;
    addStep(action);
  }

  /// `out = a + b`, by the stand-in kernel.
  void launch(const Image &image, int a, int b, int out) {
    std::string code = image.bytes();
    kernels.emplace_back(new bundle::KernelT)
        ->image.assign(code.begin(), code.end());
    bundle::LaunchT action;
    action.kernel = kernels.size() - 1;
    action.grid.assign(3, constant(1));
    for (int buffer : {a, b, out, -1}) {
      auto &operand = *action.operands.emplace_back(new bundle::OperandT);
      operand.buffer = buffer;
      operand.offset = constant(0);
      if (buffer >= 0) {
        operand.shape = arguments[buffer]->shape;
        operand.strides = arguments[buffer]->strides;
      }
    }
    addStep(std::move(action));
  }

  std::string bytes() const {
    return pack(*this, bundle::Format::PlacedVersion);
  }

private:
  template <typename Action>
  uint32_t addStep(Action action) {
    steps.emplace_back(new bundle::StepT)->action.Set(std::move(action));
    return uint32_t(steps.size() - 1);
  }

  template <typename Flight>
  uint32_t addFlight(Flight flight, const Buffers &inputs,
                     const Buffers &outputs) {
    for (auto [spans, buffers] :
         {std::pair(&flight.inputs, &inputs), {&flight.outputs, &outputs}})
      for (uint32_t buffer : *buffers) {
        bundle::SpanT &span = *spans->emplace_back(new bundle::SpanT);
        span.buffer = buffer;
        span.offset = constant(0);
        span.elements = arguments[buffer]->shape[0];
        span.dtype = arguments[buffer]->dtype;
      }
    return addStep(std::move(flight));
  }
};

inline Bundle join(const std::string &bytes, HeddleWorld *world) {
  HeddleBundle *joined = nullptr;
  if (Bundle opened = read(bytes))
    heddleBundleJoin(opened.get(), world, &joined);
  return {joined, heddleBundleDestroy};
}

template <typename... Vectors>
HeddleStatus runOn(const Loaded &plan, HeddleRun run, Vectors &...vectors) {
  Arguments all = {tensor(vectors.data(), {int64_t(vectors.size())}, {1})...};
  run.arguments = all.data();
  run.argumentCount = all.size();
  return plan ? heddlePlanRun(plan.get(), &run) : HeddleBadFile;
}

/// A vector that differs for each seed.
inline Ints count(int seed, size_t length) {
  Ints all(length);
  for (size_t i = 0; i < length; ++i)
    all[i] = seed * 1000003 + int(i);
  return all;
}

} // namespace heddle::test

#endif // HEDDLE_TEST_RUNTIME_THREADRANKS_H
