//===- RanksTest.cpp - Worlds, their failures, and shards -----------------===//

#include "ThreadRanks.h"

#include <bit>
#include <cmath>
#include <latch>
#include <numeric>
#include <random>
#include <sys/wait.h>
#include <unistd.h>

using namespace heddle;
using namespace heddle::test;
using enum bundle::CollectiveKind;

namespace {

Loaded loadOn(HeddleWorld *world, const Moves &moves) {
  return load(device(HeddleDeviceHost), join(moves.bytes(), world));
}

HeddleStatus gather(HeddleWorld *world, const std::string &own,
                    std::string &all) {
  std::vector<size_t> sizes(heddleWorldDescribe(world).size);
  void *memory = nullptr;
  HeddleStatus status = heddleWorldGather(world, "a test", own.data(),
                                          own.size(), &memory, sizes.data());
  if (memory)
    all.assign(static_cast<char *>(memory),
               std::reduce(sizes.begin(), sizes.end()));
  std::free(memory);
  return status;
}

/// So many take two rounds to meet.
TEST(Worlds, GatherFromManyRanks) {
  auto bytesOf = [](int rank) { return std::string(rank % 5, char(rank)); };
  std::string expected;
  for (int rank = 0; rank < 71; ++rank)
    expected += bytesOf(rank);
  Post().run(71, [&](int rank, HeddleWorld *world) {
    std::string all;
    EXPECT_EQ(gather(world, bytesOf(rank), all), HeddleSuccess);
    EXPECT_EQ(all, expected);
    EXPECT_EQ(heddleWorldDescribe(world).localRank, rank);
  });
}

TEST(Worlds, NameTheRankThatIsLate) {
  std::latch ended(2);
  Post().run(3, [&](int rank, HeddleWorld *world) {
    std::string all;
    if (rank == 2)
      ended.wait();
    heddleWorldSetTimeout(world, rank ? 100 : 0.5);
    EXPECT_EQ(gather(world, "", all), HeddleRanksFailed);
    EXPECT_TRUE(errorHas("rank 0 waited 0.5 s for rank "));
    if (rank != 2)
      ended.count_down();
  });
}

TEST(Worlds, GoOnAfterADisagreement) {
  Post().run(3, [](int rank, HeddleWorld *world) {
    auto run = [&](int length, uint64_t digest, int given) {
      Moves moves("cpu", {3});
      moves.digest = digest;
      moves.wait(moves.start(AllReduce, {0}, {moves.add(length)}, {0}));
      Ints x(given, 1);
      HeddleStatus status = runOn(loadOn(world, moves), {}, x);
      EXPECT_EQ(x, Ints(given, status ? 1 : 3));
      return status;
    };
    EXPECT_EQ(run(4 + rank / 2, 0, 4 + rank / 2), HeddleInvalid);
    EXPECT_TRUE(errorHas(
        "argument 0 of moves: rank 0 has int32[4], and rank 2 has int32[5]"));
    EXPECT_EQ(run(4, rank, 4), HeddleInvalid);
    EXPECT_TRUE(errorHas("the ranks disagree on the code of moves"));
    EXPECT_EQ(run(4, 0, 4 + rank % 2), HeddleInvalid);
    EXPECT_TRUE(errorHas("argument 0 has the extent 5"));
    EXPECT_EQ(run(4, 0, 4), HeddleSuccess);
  });
}

TEST(Worlds, MustFitTheMesh) {
  std::string bytes = Moves("cpu", {2, 2}).bytes();
  EXPECT_FALSE(load(device(HeddleDeviceHost), read(bytes)));
  EXPECT_TRUE(errorHas("its ranks must join a world"));
  Post().run(2, [&](int, HeddleWorld *world) {
    EXPECT_FALSE(join(bytes, world));
    EXPECT_TRUE(errorHas("the mesh (a=2, b=2) of 4 ranks, but 2 were started"));
  });
}

TEST(Worlds, CanBeDestroyedInAForkedChild) {
  // Two collectives in flight take a thread, which the child will lack.
  Moves moves("cpu", {2});
  uint32_t first = moves.start(AllReduce, {0}, {moves.add(4)}, {0});
  moves.wait(moves.start(AllReduce, {0}, {moves.add(4)}, {1}));
  moves.wait(first);
  Post().run(2, [&](int rank, HeddleWorld *world) {
    Loaded plan = loadOn(world, moves);
    Ints a(4, 1), b(4, 1);
    ASSERT_EQ(runOn(plan, {}, a, b), HeddleSuccess);
    if (rank == 0) {
      pid_t child = fork();
      if (child == 0) {
        alarm(60);
        plan.reset();
        heddleWorldDestroy(world);
        _exit(0);
      }
      int status = -1;
      waitpid(child, &status, 0);
      EXPECT_EQ(status, 0);
    }
    EXPECT_EQ(runOn(plan, {}, a, b), HeddleSuccess);
    EXPECT_EQ(a, Ints(4, 4));
  });
}

TEST(Collectives, SendASmallBucketAsOneMessage) {
  auto countPackets = [](const Moves::Buffers &bucket) {
    Moves moves("cpu", {2});
    for (int i = 0; i < 3; ++i)
      moves.add(4);
    moves.wait(moves.start(AllReduce, {0}, bucket, bucket));
    Post post;
    post.run(2, [&](int, HeddleWorld *world) {
      Ints a(4), b(4), c(4);
      EXPECT_EQ(runOn(loadOn(world, moves), {}, a, b, c), HeddleSuccess);
    });
    return post.packetsSent;
  };
  EXPECT_EQ(countPackets({0, 1, 2}), countPackets({0}));
}

/// Every value is a term, and the compiler's own type gives the answer.
TEST(Collectives, RoundASumOfHalvesOnce) {
  auto termsOf = [](int rank) {
    std::vector<uint16_t> all(1 << 16);
    std::iota(all.begin(), all.end(), 0);
    // NOLINTNEXTLINE(bugprone-random-generator-seed)
    std::mt19937 random(rank);
    for (uint16_t &each : all)
      each ^= rank ? random() & 0x8fff : 0;
    return all;
  };
  std::vector<float> sums(1 << 16, -0.0f);
  for (int rank = 0; rank < 3; ++rank)
    for (size_t i = 0; uint16_t term : termsOf(rank))
      sums[i++] += float(std::bit_cast<_Float16>(term));
  Moves moves("cpu", {3});
  moves.wait(moves.start(AllReduce, {0},
                         {moves.add(1 << 16, "", "float16", 16)}, {0}));
  Post().run(3, [&](int rank, HeddleWorld *world) {
    std::vector<uint16_t> x = termsOf(rank);
    ASSERT_EQ(runOn(loadOn(world, moves), {}, x), HeddleSuccess);
    for (size_t i = 0; i < x.size(); ++i)
      if (std::isnan(sums[i]))
        ASSERT_GT(x[i] & 0x7fff, 0x7c00) << i;
      else
        ASSERT_EQ(x[i], std::bit_cast<uint16_t>(_Float16(sums[i]))) << i;
  });
}

TEST(SimulatedFlights, LandAtTheirWaits) {
  Moves moves("sim:sm_90", {1});
  for (const char *memory : {"", "", "host", "host"})
    moves.add(2, memory);
  uint32_t sum = moves.start(AllReduce, {0}, {0}, {1});
  moves.wait(moves.transfer(1, 2));
  moves.wait(sum);
  Ints x = {1, 2}, y(2), early(2), other(2);
  auto run = [&] {
    return runOn(load(device(HeddleDeviceHost), read(moves.bytes())), {}, x, y,
                 early, other);
  };
  ASSERT_EQ(run(), HeddleSuccess) << heddleLastError();
  EXPECT_EQ(y, x);
  EXPECT_EQ(early, Ints(2, -1));

  sum = moves.start(AllReduce, {0}, {0}, {1});
  moves.wait(moves.transfer(3, 0));
  moves.wait(sum);
  EXPECT_EQ(run(), HeddleSimulationFailed);
  EXPECT_TRUE(errorHas("was written while it was in flight"));
}

TEST(Shards, FollowTheirParts) {
  // 2 x (5 by a, b) x 2 elements.
  HeddleAxis axes[] = {{"a", 2}, {"b", 3}};
  HeddleBundlePlaces places = {axes, 2, 6, nullptr, nullptr};
  uint32_t both[] = {0, 1};
  HeddlePart parts[] = {
      {0, 2, nullptr, 0}, {0, 5, both, 2}, {1, 2, nullptr, 0}};
  HeddleValuePlace value = {2, 32, {10, 2}, parts, 3, -1, 0, false, ""};
  Ints whole = count(0, 20), rebuilt(20, -1);
  for (int rank = 0; rank < 6; ++rank) {
    Ints shard(4);
    shard.resize(
        heddleShardTake(&places, &value, rank, whole.data(), shard.data()) / 4);
    int at = 2 * rank;
    EXPECT_EQ(shard, (rank < 5 ? Ints{at, at + 1, at + 10, at + 11} : Ints()));
    heddleShardPut(&places, &value, rank, shard.data(), rebuilt.data());
  }
  EXPECT_EQ(rebuilt, whole);
}

TEST(PlacedBundles, AreRefusedIfDamaged) {
  auto with = [](const std::function<void(Moves &)> &change, const char *text) {
    Moves moves("sm_90", {2});
    moves.add(4);
    moves.add(8);
    moves.add(4, "host");
    change(moves);
    Bundle bundle = read(moves.bytes());
    Ints a(4), b(8), c(4);
    Arguments all = {tensor(a.data(), {4}, {1}), tensor(b.data(), {8}, {1}),
                     tensor(c.data(), {4}, {1})};
    size_t arena = 0;
    EXPECT_TRUE(!bundle || heddleBundleMeasure(bundle.get(), all.data(), 3,
                                               nullptr, &arena))
        << text;
    EXPECT_TRUE(errorHas(text));
  };
  with([](Moves &m) { m.start(AllGather, {0}, {0}, {1}); },
       "nothing waits for step 0");
  with([](Moves &m) { m.wait(0); }, "a wait is invalid");
  with([](Moves &m) { m.wait(m.start(AllGather, {1}, {0}, {1})); },
       "a collective's axis");
  with([](Moves &m) { m.wait(m.start(AllReduce, {0}, {0}, {1})); },
       "the size of a span");
  with([](Moves &m) { m.wait(m.start(AllToAll, {0}, {1}, {1})); },
       "the place of a span");
  with([](Moves &m) { m.wait(m.start(AllReduce, {0}, {2}, {2})); },
       "cannot reach the memory");
  with([](Moves &m) { m.wait(m.start(Permute, {0}, {}, {}, {1, 1})); },
       "a permutation");
  with([](Moves &m) { m.wait(m.start(Send, {0}, {0}, {}, {0})); }, "a peer");
  with([](Moves &m) { m.wait(m.transfer(1, 2)); }, "the size of a span");
  with([](Moves &m) { m.mesh[0]->extent = 0; }, "the mesh");
  with([](Moves &m) { m.stage_axis = 0; }, "the number of stages");
  with([](Moves &m) { m.arguments[0]->stage_axis = 1; }, "a value's stage");
  with(
      [](Moves &m) {
        m.wait(m.transfer(0, 2));
        m.steps[0]->action.AsTransfer()->inputs[0]->offset = m.constant(1);
      },
      "would reach outside argument 0");
}

/// The checksum is made to match, so these reach every later check.
TEST(PlacedBundles, StayInsideTheirBuffersWhateverThePlanSays) {
  Moves moves("cpu", {1, 1});
  for (const char *memory : {"", "", "host"})
    moves.add(4, memory);
  moves.start(AllReduce, {0, 1}, {0}, {1});
  moves.wait(moves.start(Permute, {1}, {0}, {2}, {0}));
  moves.wait(0);
  moves.wait(moves.transfer(2, 0));
  const std::string bytes = moves.bytes();
  // NOLINTNEXTLINE(bugprone-random-generator-seed)
  std::mt19937 random(1);
  int ran = 0;
  for (int i = 0; i < 4000; ++i) {
    std::string changed = bytes;
    for (int edits = 1 + i % 3; edits--;)
      changed[56 + random() % (bytes.size() - 56)] =
          char(random() % (i % 2 ? 8 : 256));
    Bundle bundle = read(seal(changed));
    if (!bundle)
      continue;
    Ints memory = count(1, 96);
    std::span a(&memory[16], 4), b(&memory[48], 4), c(&memory[80], 4);
    for (std::span each : {a, b, c})
      std::ranges::fill(each, 0);
    const Ints before = memory;
    ran += runOn(load(device(HeddleDeviceHost), bundle), {}, a, b, c) ==
           HeddleSuccess;
    ASSERT_EQ(memory, before) << i;
  }
  EXPECT_GT(ran, 100);
}

} // namespace
