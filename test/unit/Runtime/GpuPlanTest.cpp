//===- GpuPlanTest.cpp - Plans on either vendor's stand-in ----------------===//

#include "Plans.h"
#include "StandInGpu.h"

#include <list>

using namespace heddle;
using namespace heddle::test;

namespace {

HeddleStream stream(uintptr_t number) {
  return reinterpret_cast<HeddleStream>(number);
}

struct GpuPlans : testing::Test {
  GpuPlans() {
    driver = {};
    driver.allocations = allocations;
    streams = {};
    dropGraph();
    setCode(plan.image);
  }

  ~GpuPlans() override {
    EXPECT_EQ(driver.allocations, allocations);
    EXPECT_EQ(driver.modules, 0u);
    EXPECT_EQ(streams.graphs, 0);
    EXPECT_FALSE(driver.captureBroken);
  }

  Loaded load() { return test::load(gpu, read(plan.bytes())); }

  /// Runs and waits.
  static testing::AssertionResult isRight(const Loaded &loaded, Call &each) {
    std::ranges::fill(each.out, -1);
    if (each.run(loaded) || heddleSynchronize({}))
      return testing::AssertionFailure() << heddleLastError();
    return testing::AssertionResult(each.out == each.expected);
  }

  uint64_t allocations = driver.allocations;
  HeddleDevice *gpu = device(gpuKind);
  Diamond plan{gpuTarget};
  Call call{8};
};

TEST_F(GpuPlans, OrderOnlyWhatMustBeOrdered) {
  Loaded loaded = load();
  streams.launch(stream(7));
  call.options.stream = stream(7);
  EXPECT_TRUE(isRight(loaded, call));
  EXPECT_EQ(streams.earlier, (std::vector<uint64_t>{0, 0b1, 0b1, 0b111}));
}

TEST_F(GpuPlans, EndOnTheCallersStream) {
  plan.steps[2]->stream = 1;
  plan.steps[2]->after = {0};
  EXPECT_TRUE(isRight(load(), call));
  EXPECT_EQ(streams.seen[nullptr], 0b111u);
}

TEST_F(GpuPlans, ShareTheirOwnArenaInTurn) {
  Loaded loaded = load();
  Call other(4), larger(200);
  other.options.stream = stream(7);
  ASSERT_EQ(call.run(loaded), HeddleSuccess);
  EXPECT_TRUE(isRight(loaded, other));
  EXPECT_EQ(streams.earlier[3], 0b111u);
  EXPECT_TRUE(isRight(loaded, larger));
  EXPECT_EQ(driver.allocations, allocations + 1);
}

TEST_F(GpuPlans, ReplayARunThatRepeats) {
  Loaded loaded = load();
  call.options.stream = stream(7);
  for (int i = 0; i < 5; ++i) {
    call.y[0] += 5;
    call.expected[0] += 5;
    EXPECT_TRUE(isRight(loaded, call));
  }
  EXPECT_EQ(streams.instantiated, 1);
  EXPECT_EQ(streams.replays, 4);
  EXPECT_EQ(driver.stream, 7u);
  // The graph's first two launches are as free as the plan's.
  EXPECT_EQ(std::vector(streams.earlier.begin() + 3, streams.earlier.end()),
            (std::vector<uint64_t>{0, 0, 0b11000}));

  call.options.noReplay = true;
  EXPECT_TRUE(isRight(loaded, call));
  EXPECT_EQ(streams.replays, 4);
}

TEST_F(GpuPlans, NeverReplayOtherAddressesOrScalars) {
  Loaded loaded = load();
  EXPECT_TRUE(isRight(loaded, call) && isRight(loaded, call));
  Call moved(8);
  EXPECT_TRUE(isRight(loaded, moved));
  ++call.arguments[2].integer;
  for (int32_t &each : call.expected)
    ++each;
  EXPECT_TRUE(isRight(loaded, call));
  EXPECT_EQ(streams.replays, 1);
}

TEST_F(GpuPlans, StopMakingGraphsThatGoUnused) {
  Loaded loaded = load();
  std::list<Call> calls;
  for (int i = 0; i < 100; ++i) {
    Call &each = calls.emplace_back(8);
    EXPECT_TRUE(isRight(loaded, each) && isRight(loaded, each));
  }
  EXPECT_LT(streams.instantiated, 20);
}

TEST_F(GpuPlans, LaunchEachStepIfTheDriverMakesNoGraph) {
  streams.refusesGraphs = true;
  Loaded loaded = load();
  for (int i = 0; i < 3; ++i)
    EXPECT_TRUE(isRight(loaded, call));
  EXPECT_EQ(streams.replays, 0);
}

TEST_F(GpuPlans, GoIntoTheCallersCapture) {
  driver.capturing = 7;
  Loaded loaded = load();
  call.options.stream = stream(7);
  for (int i = 0; i < 2; ++i)
    ASSERT_EQ(call.run(loaded), HeddleSuccess) << heddleLastError();
  call.options.onHost = true;
  EXPECT_EQ(call.run(loaded), HeddleInvalid);
  EXPECT_TRUE(errorHas("graph is captured"));
  driver.capturing = 0;

  // This replaces the plan's own arena, which the graph must not be using.
  Call larger(200);
  EXPECT_TRUE(isRight(loaded, larger));
  EXPECT_EQ(call.out[0], -1);
  replayCallersGraph();
  EXPECT_EQ(heddleSynchronize({}), HeddleSuccess);
  EXPECT_EQ(call.out, call.expected);
  EXPECT_EQ(streams.instantiated, 0);
}

TEST_F(GpuPlans, StageHostArraysAndHoldConstants) {
  plan.holdY();
  call = Call(4);
  std::string path = testing::TempDir() + "plan" + std::to_string(getpid());
  ASSERT_EQ(heddleBundleSave(read(plan.bytes()).get(), path.c_str(), nullptr,
                             &call.arguments[1].tensor, 1, gpu, nullptr),
            HeddleSuccess);
  Loaded loaded = test::load(gpu, read(readFile(path)));
  std::remove(path.c_str());

  static const void *original;
  original = call.x.data();
  kernel = [](const uint64_t *words) {
    EXPECT_NE(words[0], uint64_t(original));
    add(words);
  };
  call.arguments.erase(call.arguments.begin() + 1);
  call.options.onHost = true;
  ASSERT_EQ(call.run(loaded), HeddleSuccess) << heddleLastError();
  EXPECT_EQ(call.out, call.expected);
}

TEST_F(GpuPlans, ReportAFailedAssertAtTheNextRun) {
  plan.image.addRecord("bad", {});
  setCode(plan.image, adderWords + 3);
  kernel = [](const uint64_t *words) {
    std::ranges::copy(std::array{0, 1, 0, 5, 0, 0, 42},
                      reinterpret_cast<uint64_t *>(words[10]));
  };
  Loaded loaded = load();
  Transcript transcript;
  call.options.listener = transcript.listener();
  ASSERT_EQ(call.run(loaded), HeddleSuccess);
  char byte = 0, copy = 0;
  ASSERT_EQ(heddleCopy(gpu, &copy, &byte, 1, nullptr), HeddleSuccess);
  EXPECT_EQ(call.run(loaded), HeddleAssertFailed);
  EXPECT_EQ(transcript.lines,
            std::vector<std::string>{"assert k.py:7 in 5 bad 42."});
}

TEST_F(GpuPlans, GiveEachStreamAClearGate) {
  plan.image.syncs_grid = true;
  setCode(plan.image, adderWords + 3);
  static std::set<uint64_t> gates;
  kernel = [](const uint64_t *words) {
    gates.insert(words[10]);
    EXPECT_EQ((*reinterpret_cast<uint64_t *>(words[10]))++, 0u);
    add(words);
  };
  Loaded loaded = load();
  EXPECT_TRUE(isRight(loaded, call));
  EXPECT_EQ(gates.size(), 2u);
  Call tooLarge(1000);
  EXPECT_EQ(tooLarge.run(loaded), HeddleInvalid);
  EXPECT_TRUE(errorHas("needs all 1000 blocks to run at once"));
}

TEST_F(GpuPlans, TraceByTheGpusClock) {
  std::string json = call.trace(load());
  EXPECT_EQ(call.out, call.expected);
  EXPECT_NE(json.find(R"("tid": 2, "name": "k", "ts": 8000.000)"), json.npos)
      << json;
}

#ifndef __HIP_PLATFORM_AMD__
/// The file is a Diamond that holds `y`, as version 1 saves it. Never remake
/// it.
TEST_F(GpuPlans, RunFromAFileOfVersion1) {
  call = Call(4);
  call.arguments.erase(call.arguments.begin() + 1);
  EXPECT_TRUE(isRight(test::load(gpu, read(readFile(STORED_BUNDLE))), call));
}
#endif

TEST_F(GpuPlans, AreRefusedByTheHost) {
  EXPECT_FALSE(test::load(device(HeddleDeviceHost), read(plan.bytes())));
  EXPECT_TRUE(errorHas(", and this device is cpu"));
}

} // namespace
