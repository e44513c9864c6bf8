//===- FlightsTest.cpp - Collectives and transfers, on each kind of device ===//

#include "MockNccl.h"
#include "StandInGpu.h"
#include "ThreadRanks.h"
#include "heddle-c/Disk.h"

#include <bit>
#include <filesystem>

using namespace heddle;
using namespace heddle::test;
using enum bundle::CollectiveKind;

namespace {

#ifdef __HIP_PLATFORM_AMD__
constexpr const char *targets[] = {gpuTarget};
#else
constexpr const char *targets[] = {"cpu", "sim:sm_90", gpuTarget};
#endif

Image makeAdder(const char *target) {
  Image image = describeAdder(target);
  if (target == std::string_view(gpuTarget))
    setCode(image);
  return image;
}

Ints operator+(Ints a, const Ints &b) {
  std::ranges::transform(a, b, a.begin(), std::plus());
  return a;
}

Ints row(const Ints &all, int index, int length) {
  return {&all[size_t(index) * length], &all[size_t(index) * length] + length};
}

/// The stand-in GPUs' memory is the host's.
struct Flights : testing::TestWithParam<const char *> {
  Flights() {
    streams = {};
    mockNccl = {};
  }

  static Loaded load(const Bundle &bundle) {
    std::scoped_lock lock(MockStreams::mutex);
    bool isGpu =
        heddleBundleDescribe(bundle.get())->target == std::string(gpuTarget);
    return test::load(device(isGpu ? gpuKind : HeddleDeviceHost), bundle);
  }

  void onRanks(const Moves &moves,
               const std::function<void(int, const Loaded &)> &body) {
    Bundle opened = read(moves.bytes());
    ASSERT_TRUE(opened) << heddleLastError();
    std::vector<Loaded> plans;
    Post().run(heddleBundleDescribePlaces(opened.get())->size,
               [&](int rank, HeddleWorld *world) {
                 Loaded plan = load(join(moves.bytes(), world));
                 ASSERT_TRUE(plan) << heddleLastError();
                 // A short timeout must not count the time that loading takes.
                 void *nothing = nullptr;
                 std::vector<size_t> sizes(heddleWorldDescribe(world).size);
                 heddleWorldGather(world, "all to load", "", 0, &nothing,
                                   sizes.data());
                 std::free(nothing);
                 heddleWorldSetTimeout(world, timeout);
                 body(rank, plan);
                 std::scoped_lock lock(MockStreams::mutex);
                 plans.push_back(std::move(plan));
               });
  }

  double timeout = 120;
};

#define ASSERT_RUNS(plan, ...)                                                 \
  ASSERT_EQ(runOn(plan, {}, __VA_ARGS__), HeddleSuccess) << heddleLastError()

TEST_P(Flights, SumBucketsOverAnyAxes) {
  for (int length : {5, 70001}) {
    Moves moves(GetParam(), {2, 1, 3});
    for (int each : {length, length, 3, 0, 2, 4})
      moves.add(each);
    uint32_t inner = moves.start(AllReduce, {2}, {0, 2, 3}, {1, 2, 3});
    uint32_t all = moves.start(AllReduce, {2, 0}, {4}, {4});
    moves.wait(moves.start(AllReduce, {1}, {5}, {5}));
    moves.wait(all);
    moves.wait(inner);
    onRanks(moves, [&](int rank, const Loaded &plan) {
      Ints x = count(rank, length), sum(length), y = count(-rank, 3), none;
      Ints z = {rank, 1}, alone = count(rank, 4);
      ASSERT_RUNS(plan, x, sum, y, none, z, alone);
      int first = rank / 3 * 3;
      EXPECT_EQ(sum, count(first, length) + count(first + 1, length) +
                         count(first + 2, length));
      EXPECT_EQ(y,
                count(-first, 3) + count(-first - 1, 3) + count(-first - 2, 3));
      EXPECT_EQ(z, (Ints{15, 6}));
      EXPECT_EQ(alone, count(rank, 4));
    });
  }
}

TEST_P(Flights, MoveRows) {
  for (int n : {2, 20000}) {
    Moves moves(GetParam(), {3});
    for (int rows : {3, 9, 1, 3, 3, 3})
      moves.add(int64_t(rows) * n);
    moves.start(AllGather, {0}, {0}, {1});
    moves.start(ReduceScatter, {0}, {0}, {2});
    moves.start(AllToAll, {0}, {0}, {3});
    moves.start(Permute, {0}, {0}, {4}, {2, 0, -1});
    moves.start(Permute, {0}, {0}, {5}, {0, 2, 1});
    for (int step : {3, 0, 4, 2, 1})
      moves.wait(step);
    // HIP clears only what it has allocated.
    void *memory = nullptr;
    heddleAllocate(device(gpuKind), 9 * sizeof(int32_t) * n, &memory);
    onRanks(moves, [&](int rank, const Loaded &plan) {
      size_t size = 3L * n;
      auto given = [&](int by) { return count(by + 1, size); };
      Ints x = given(rank), all(3 * size), sum(n), swapped(size), kept(size);
      std::span passed(static_cast<int32_t *>(memory) + rank * size, size);
      std::ranges::fill(passed, 7);
      ASSERT_RUNS(plan, x, all, sum, swapped, passed, kept);
      for (int other = 0; other < 3; ++other) {
        EXPECT_EQ(row(all, other, 3 * n), given(other));
        EXPECT_EQ(row(swapped, other, n), row(given(other), rank, n));
      }
      EXPECT_EQ(sum, row(given(0) + given(1) + given(2), rank, n));
      EXPECT_EQ(Ints(passed.begin(), passed.end()),
                rank == 1 ? Ints(size) : given(rank ? 0 : 1));
      EXPECT_EQ(kept, given((3 - rank) % 3));
    });
    heddleFree(device(gpuKind), memory);
  }
}

TEST_P(Flights, CrossBetweenStagesThatBothSendFirst) {
  Moves moves(GetParam(), {2, 2});
  auto other = std::make_unique<Moves>(GetParam(), std::vector{2u, 2u});
  for (int peer = 1; Moves *stage : {&moves, other.get()}) {
    for (int i = 0; i < 4; ++i)
      stage->add(3);
    stage->start(Send, {0}, {0}, {}, {peer});
    stage->start(Send, {0}, {1}, {}, {peer});
    stage->start(Receive, {0}, {}, {2}, {peer});
    stage->start(Receive, {0}, {}, {3}, {peer--});
    for (int step : {3, 2, 1, 0})
      stage->wait(step);
  }
  moves.stage_axis = 0;
  moves.later_stages.push_back(
      std::make_unique<bundle::PlanT>(std::move(*other)));
  onRanks(moves, [](int rank, const Loaded &plan) {
    Ints a = count(rank, 3), b = count(rank + 10, 3), c(3), d(3);
    ASSERT_RUNS(plan, a, b, c, d);
    EXPECT_EQ(c, count(rank ^ 2, 3));
    EXPECT_EQ(d, count((rank ^ 2) + 10, 3));
  });
}

struct OnDisk : std::span<int32_t> {
  OnDisk(const std::string &directory, size_t skipped, size_t length) {
    EXPECT_EQ(heddleDiskAllocate(directory.c_str(), 4 * (length + 2 * skipped),
                                 &memory),
              HeddleSuccess);
    std::span<int32_t>::operator=(
        {static_cast<int32_t *>(memory) + skipped, length});
  }
  ~OnDisk() { heddleDiskFree(memory); }

  void *memory = nullptr;
};

TEST_P(Flights, GoRoundAllMemories) {
  std::string folder =
      testing::TempDir() + "heddle é " + std::to_string(getpid());
  std::string first = folder + "/a", second = folder + "/b";
  // The longer passes through each staging buffer more than once.
  for (int length : {0, 3, 2500001}) {
    Moves moves(GetParam());
    for (const std::string &memory : std::vector<std::string>{
             "", "host", first, second, "", first, "host", ""})
      moves.add(length, memory);
    for (int i = 0; i < 7; ++i)
      moves.wait(moves.transfer(i, i + 1));
    Ints x = count(1, length), a(length), d(length), f(length), y(length);
    OnDisk b(first, 5, length), c(second, 1024, length), e(first, 1, length);
    b.data()[-1] = b.data()[length] = 77;
    ASSERT_RUNS(load(read(moves.bytes())), x, a, b, c, d, e, f, y);
    EXPECT_EQ(y, x);
    EXPECT_TRUE(std::ranges::equal(c, x));
    EXPECT_EQ(b.data()[-1] + b.data()[length], 2 * 77);
    EXPECT_TRUE(std::filesystem::is_empty(first));
  }
  std::filesystem::remove_all(folder);
}

INSTANTIATE_TEST_SUITE_P(Devices, Flights, testing::ValuesIn(targets));

using GpuFlights = Flights;

TEST_F(GpuFlights, RunBesideTheLaunchesBeforeTheirWaits) {
  Moves moves(gpuTarget, {2});
  for (int i = 0; i < 4; ++i)
    moves.add(4);
  Image adder = makeAdder(gpuTarget);
  moves.launch(adder, 0, 0, 1);
  uint32_t sum = moves.start(AllReduce, {0}, {1}, {1});
  moves.launch(adder, 0, 0, 2);
  moves.wait(sum);
  moves.launch(adder, 1, 2, 3);
  mockNccl.onCall = [](void *stream) {
    streams.launch(stream);
    heddleSynchronize({});
  };
  onRanks(moves, [](int rank, const Loaded &plan) {
    Ints x = count(rank, 4), a(4), b(4), y(4);
    HeddleRun run = {};
    run.stream = reinterpret_cast<HeddleStream>(0x5000L + rank);
    ASSERT_EQ(runOn(plan, run, x, a, b, y), HeddleSuccess) << heddleLastError();
    heddleSynchronize({});
    Ints half = count(0, 4) + count(1, 4) + x;
    EXPECT_EQ(y, half + half);
  });
  std::multiset<int> follows;
  for (MockStreams::Launches earlier : streams.earlier)
    follows.insert(std::popcount(earlier));
  EXPECT_EQ(follows, (std::multiset{0, 0, 1, 1, 1, 1, 3, 3}));
}

TEST_F(GpuFlights, EndOnAllRanksWhenNcclFailsOrHangs) {
  Moves moves(gpuTarget, {2});
  moves.wait(moves.start(AllReduce, {0}, {moves.add(4)}, {0}));
  auto expect = [&](const char *text) {
    onRanks(moves, [&](int, const Loaded &plan) {
      Ints x(4);
      EXPECT_EQ(runOn(plan, {}, x), HeddleRanksFailed);
      EXPECT_TRUE(errorHas(text));
    });
  };
  mockNccl.breaks = true;
  expect("in the all-reduce over a of moves: remote process exited");
  EXPECT_GE(mockNccl.aborts, 1);

  mockNccl.breaks = false;
  mockNccl.onCall = [](void *stream) {
    std::scoped_lock lock(MockStreams::mutex);
    streams.stuckStreams.insert(stream);
  };
  timeout = 2;
  expect("waited 2 s for the other GPUs in the all-reduce over a of moves");
}

TEST_F(GpuFlights, FeedAKernelOnTheHostThroughBoundedBuffers) {
  Moves moves(gpuTarget);
  for (const char *memory : {"", "", "host", "host", ""})
    moves.add(4, memory);
  std::string code = readFile(STAND_IN_KERNELS);
  moves.libraries.emplace_back(new bundle::LibraryT)
      ->code.assign(code.begin(), code.end());
  moves.launch(makeAdder(gpuTarget), 0, 0, 1);
  moves.wait(moves.transfer(1, 2));
  moves.launch(makeAdder("cpu"), 2, 3, 3);
  moves.wait(moves.transfer(3, 4));
  uint64_t allocations = driver.allocations;
  Loaded plan = load(read(moves.bytes()));
  for (bool onHost : {false, true}) {
    Ints x = count(1, 4), a(4), b(4), state = count(2, 4), y(4);
    HeddleRun run = {};
    run.onHost = onHost;
    ASSERT_EQ(runOn(plan, run, x, a, b, state, y), HeddleSuccess)
        << heddleLastError();
    EXPECT_EQ(y, x + x + count(2, 4));
    EXPECT_EQ(state, y);
    EXPECT_EQ(driver.allocations, allocations + 3);
  }
}

} // namespace
