//===- CudaTest.cpp - Calls to the CUDA driver, against a stand-in --------===//

#include "MockCuda.h"
#include "Support.h"

#include <cuda.h>

#include <cstring>
#include <utility>

using namespace heddle::test;

namespace {

using Words = std::vector<uint64_t>;

Words seen;

struct Cuda : testing::Test {
  Cuda() {
    mockCuda = {};
    mockCudaDropGraph();
    mockCuda.kernel = [](const uint64_t *words, uint64_t count) {
      seen.assign(words, words + count);
    };
    image.threads = 384;
  }

  ~Cuda() override {
    EXPECT_EQ(mockCuda.contextDepth, 0u);
    EXPECT_EQ(mockCuda.allocations, 0u);
    EXPECT_EQ(mockCuda.modules, 0u);
    EXPECT_FALSE(mockCuda.captureBroken);
  }

  /// Gives the image PTX with this many words, and loads it.
  Module loadWith(int words) {
    image.setPtx(words);
    return load(gpu, image.bytes(), nullptr);
  }

  /// A kernel whose assert fails.
  Module loadFailing() {
    image.addRecord("bad", {});
    mockCuda.kernel = [](const uint64_t *words, uint64_t) {
      std::ranges::copy(Words{0, 1, 0, 5, 0, 0, 42},
                        reinterpret_cast<uint64_t *>(words[0]));
    };
    return loadWith(6);
  }

  HeddleLaunch on(uintptr_t stream) {
    HeddleLaunch rest = {};
    rest.stream = reinterpret_cast<HeddleStream>(stream);
    rest.listener = transcript.listener();
    return rest;
  }

  /// Lets queued kernels run, as a framework's own wait would.
  void letRun() {
    char byte = 0, copy = 0;
    EXPECT_EQ(heddleCopy(gpu, &copy, &byte, 1, nullptr), HeddleSuccess);
  }

  HeddleDevice *gpu = device(HeddleDeviceCuda);
  Image image{"sm_90"};
  Transcript transcript;
};

TEST_F(Cuda, NamesItsDevices) {
  EXPECT_STREQ(heddleDeviceTarget(gpu), "sm_90");
  EXPECT_STREQ(heddleDeviceTarget(device(HeddleDeviceCuda, 1)), "sm_75");
  EXPECT_EQ(heddleDeviceGet(HeddleDeviceCuda, 8, &gpu), HeddleDeviceFailed);
  EXPECT_TRUE(errorHas("there is no GPU 8; the NVIDIA driver sees 8"));
}

TEST_F(Cuda, EachChipRunsTheTargetsThatItAcceptsAndHasRoomFor) {
  std::vector<std::string> found;
  for (int ordinal = 0; ordinal < 8; ++ordinal) {
    HeddleDevice *each = device(HeddleDeviceCuda, ordinal);
    std::string &line = found.emplace_back(heddleDeviceTarget(each)) += ":";
    for (const char *name :
         {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "gfx942"})
      if (heddleDeviceRuns(each, name))
        line += std::string(" ") + name;
  }
  EXPECT_EQ(found, (std::vector<std::string>{
                       "sm_90: sm_80 sm_86 sm_89 sm_90",
                       "sm_75:", "sm_80: sm_80 sm_86", "sm_86: sm_86",
                       "sm_80: sm_80 sm_86", "sm_89: sm_86 sm_89",
                       "sm_80: sm_80 sm_86 sm_89", "sm_89: sm_86 sm_89"}));

  image.target = "sm_80";
  EXPECT_EQ(launch(loadWith(3), {}), HeddleSuccess);
  gpu = device(HeddleDeviceCuda, 3);
  EXPECT_FALSE(loadWith(3));
  EXPECT_TRUE(errorHas("k was compiled for sm_80, and this GPU is sm_86"));
}

TEST_F(Cuda, LaunchesAFlatGridOnTheCallersStream) {
  image.shared_bytes = 200 * 1024;
  Module module = loadWith(3);
  HeddleStream stream = nullptr;
  ASSERT_EQ(heddleStreamCreate(gpu, &stream), HeddleSuccess);
  ASSERT_EQ(heddleStreamWait(gpu, stream, nullptr), HeddleSuccess);
  ASSERT_EQ(launch(module, {}, {2, 3, 70000}, on(uintptr_t(stream))), 0);
  ASSERT_EQ(heddleSynchronize({}), HeddleSuccess);
  heddleStreamDestroy(gpu, stream);
  EXPECT_EQ(seen, (Words{2, 3, 70000}));
  EXPECT_EQ((Words{mockCuda.stream, mockCuda.waitingStream, mockCuda.blocks,
                   mockCuda.threads, mockCuda.sharedBytes}),
            (Words{uintptr_t(stream), uintptr_t(stream), 420000, 384, 204800}));
}

TEST_F(Cuda, EncodesEachTensorMapOnce) {
  image.add("n", heddle::image::ParameterKind::Int);
  auto &parameter = image.addTensor("x", 3, 16);
  parameter.unit_dim = 1;
  parameter.aligned = parameter.mappable = true;
  auto &map = *image.tensor_maps.emplace_back(new heddle::image::TensorMapT);
  map.parameter = 1;
  map.dims = {1, 2, 0};
  map.box = {64, 128, 1};
  map.swizzle = 128;
  Module module = loadWith(11);

  alignas(16) static int16_t data[16];
  auto mapOf = [&](int16_t *address, int64_t rows) {
    EXPECT_EQ(launch(module, {{HeddleArgumentInt, {}},
                              tensor(address, {1, 100, rows}, {-7, 1, 104})}),
              HeddleSuccess);
    letRun();
    MockTensorMap made;
    std::memcpy(&made, &seen.at(11), sizeof made);
    return made;
  };
  MockTensorMap made = mapOf(data, 300);
  EXPECT_EQ(made.address, uintptr_t(data));
  EXPECT_EQ(Words(made.extents, made.extents + made.rank),
            (Words{100, 300, 1}));
  EXPECT_EQ(Words(made.strides, made.strides + 2), (Words{208, 16}));
  EXPECT_EQ(Words(made.box, made.box + 3), (Words{64, 128, 1}));
  EXPECT_EQ((Words{made.elementBytes, made.swizzleBytes}), (Words{2, 128}));
  EXPECT_EQ(mapOf(data, 301).extents[1], 301u);
  EXPECT_EQ(mapOf(data + 8, 300).address, uintptr_t(data + 8));
  EXPECT_EQ(mapOf(data, 300).extents[1], 300u);
  EXPECT_EQ(mockCuda.mapsEncoded, 3u);
}

TEST_F(Cuda, RaisesAFailedAssertOnceAtTheNextLaunch) {
  Module module = loadFailing();
  EXPECT_EQ(launch(module, {}, {1, 1, 1}, on(0)), HeddleSuccess);
  letRun();
  EXPECT_EQ(launch(module, {}, {1, 1, 1}, on(0)), HeddleAssertFailed);
  EXPECT_EQ(mockCuda.launches, 1u);
  EXPECT_EQ(heddleSynchronize(transcript.listener()), HeddleSuccess);
  EXPECT_EQ(transcript.lines,
            std::vector<std::string>{"assert k.py:7 in 5 bad 42."});
}

TEST_F(Cuda, LoadsAndLaunchesWithoutEndingACapture) {
  mockCuda.capturing = 0x55;
  Module module = loadFailing();
  EXPECT_EQ(launch(module, {}, {1, 1, 1}, on(0x55)), HeddleSuccess);
  mockCudaReplay();
  letRun();
  EXPECT_EQ(launch(module, {}, {1, 1, 1}, on(0x55)), HeddleSuccess);
  char byte = 0;
  EXPECT_EQ(heddleCopy(gpu, &byte, &byte, 1, on(0x55).stream), HeddleInvalid);
  EXPECT_TRUE(errorHas("while a CUDA graph is captured"));
  EXPECT_EQ(heddleStreamWait(gpu, on(0x55).stream, nullptr), HeddleSuccess);
  EXPECT_EQ(mockCuda.waitingStream, 0u);

  mockCuda.capturing = 0;
  EXPECT_EQ(heddleSynchronize({}), HeddleAssertFailed);
  mockCudaReplay();
  EXPECT_EQ(heddleSynchronize({}), HeddleAssertFailed);
}

TEST_F(Cuda, CopiesHostTensorsWithTheirOverlapAndStrides) {
  image.addTensor("in", 1, 32);
  image.addTensor("out", 1, 32).written = true;
  image.addTensor("apart", 0, 32);
  Module module = loadWith(10);
  mockCuda.kernel = [](const uint64_t *words, uint64_t count) {
    seen.assign(words, words + count);
    auto at = [&](int first) {
      return reinterpret_cast<int32_t *>(words[first]);
    };
    for (int64_t i = 0; i < 3; ++i)
      at(3)[i * int64_t(words[5])] = at(0)[i * int64_t(words[2])] + *at(6);
  };
  std::array<int32_t, 7> data = {0, 1, 2, 3, 4, 5, 6};
  const int32_t apart = 100;
  HeddleLaunch rest = on(0);
  rest.onHost = true;
  ASSERT_EQ(launch(module,
                   {tensor(&data[6], {3}, {-2}), tensor(&data[4], {3}, {-2}),
                    tensor(&apart, {}, {})},
                   {1, 1, 1}, rest),
            HeddleSuccess);
  EXPECT_EQ(data, (std::array{306, 1, 206, 3, 106, 5, 6}));
  EXPECT_NE(seen[0], uintptr_t(&data[6]));
  EXPECT_EQ(seen[0] % 256, uintptr_t(&data[6]) % 256);
}

TEST_F(Cuda, LaunchesOnlyTheResidentBlocksOfAPersistentGrid) {
  image.persistent = true;
  Module module = loadWith(3);
  ASSERT_EQ(launch(module, {}, {5, 7, 1}), HeddleSuccess);
  EXPECT_EQ(mockCuda.blocks, 35u);
  ASSERT_EQ(launch(module, {}, {50, 70, 1}), HeddleSuccess);
  letRun();
  EXPECT_EQ(mockCuda.blocks, 264u);
  EXPECT_EQ(seen, (Words{50, 70, 1}));
  EXPECT_FALSE(mockCuda.startsEarly || mockCuda.cooperative);
}

TEST_F(Cuda, StartsEarlyInAGraphOnlyIfTheDriverCan) {
  image.starts_early = true;
  for (uint64_t version : {12020, 12030}) {
    mockCuda.driverVersion = version;
    Module module = loadWith(3);
    ASSERT_EQ(launch(module, {}, {1, 1, 1}, on(0x55)), HeddleSuccess);
    EXPECT_TRUE(mockCuda.startsEarly);
    mockCuda.capturing = 0x55;
    ASSERT_EQ(launch(module, {}, {1, 1, 1}, on(0x55)), HeddleSuccess);
    EXPECT_EQ(mockCuda.startsEarly, version == 12030);
    mockCuda.capturing = 0;
  }
}

TEST_F(Cuda, EachRunOfASyncedGridFindsItsGateAtZero) {
  image.syncs_grid = image.starts_early = true;
  Module module = loadWith(6);
  seen.clear();
  mockCuda.kernel = [](const uint64_t *words, uint64_t) {
    seen.push_back(std::exchange(*reinterpret_cast<uint64_t *>(words[0]), 7));
  };
  EXPECT_EQ(launch(module, {}, {264, 1, 1}, on(0x11)), HeddleSuccess);
  EXPECT_TRUE(mockCuda.cooperative && !mockCuda.startsEarly);
  mockCuda.capturing = 0x55;
  EXPECT_EQ(launch(module, {}, {2, 1, 1}, on(0x22)), HeddleSuccess);
  EXPECT_EQ(launch(module, {}, {3, 1, 1}, on(0x55)), HeddleSuccess);
  mockCuda.capturing = 0;
  mockCudaReplay();
  mockCudaReplay();
  letRun();
  EXPECT_EQ(seen, (Words{0, 0, 0, 0}));

  EXPECT_EQ(launch(module, {}, {53, 5, 1}), HeddleInvalid);
  EXPECT_TRUE(
      errorHas("all 265 blocks to run at once, and sm_90 can hold 264"));
}

TEST_F(Cuda, AListsTableOutlivesTheCall) {
  image.addTensor("xs", 1, 32);
  image.addTensor("xs.table", 2, 64);
  Module module = loadWith(11);
  seen.clear();
  mockCuda.kernel = [](const uint64_t *words, uint64_t) {
    const auto *rows = reinterpret_cast<const uint64_t *>(words[3]);
    seen.insert(seen.end(), rows, rows + 2 * words[4]);
  };
  static int32_t data[10];
  std::array<int64_t, 4> rows;
  Arguments list(2);
  auto launchOn = [&](uintptr_t stream, int first) {
    HeddleListItem items[] = {{data + first, 2}, {data, 3}};
    EXPECT_EQ(heddleMakeList(items, 2, 32, false, rows.data(), list.data()), 0);
    EXPECT_EQ(launch(module, list, {1, 1, 1}, on(stream)), HeddleSuccess);
    rows = {-1, 1, 0, 0};
  };
  mockCuda.capturing = 0x55;
  launchOn(0x55, 4);
  mockCuda.capturing = 0;
  launchOn(0x55, 8);
  mockCudaReplay();
  letRun();
  EXPECT_EQ(seen, (Words{8, 2, 0, 3, 4, 2, 0, 3}));

  EXPECT_EQ(launch(module, list), HeddleInvalid);
  EXPECT_TRUE(errorHas("argument 0 is not a list as heddleMakeList makes one"));
}

TEST_F(Cuda, AMapThatAddsHasItsFloatType) {
  auto &parameter = image.addTensor("x", 1, 16);
  parameter.unit_dim = 0;
  parameter.aligned = parameter.mappable = true;
  auto &map = *image.tensor_maps.emplace_back(new heddle::image::TensorMapT);
  map.dims = {0};
  map.box = {8};
  map.element = heddle::image::MapElement::Float32;
  EXPECT_FALSE(loadWith(6));
  EXPECT_TRUE(errorHas("a tensor map's element type is invalid"));

  map.element = heddle::image::MapElement::BFloat16;
  Module module = loadWith(6);
  alignas(16) static int16_t data[8];
  ASSERT_EQ(launch(module, {tensor(data, {8}, {1})}), HeddleSuccess);
  letRun();
  MockTensorMap made;
  std::memcpy(&made, &seen.at(6), sizeof made);
  EXPECT_EQ(made.type, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
}

TEST_F(Cuda, TimesLaunchesOnFreshCopiesOfWhatTheyWrite) {
  image.addTensor("out", 0, 64).written = true;
  Module module = loadWith(4);
  seen.clear();
  mockCuda.kernel = [](const uint64_t *words, uint64_t) {
    seen.push_back(++*reinterpret_cast<uint64_t *>(words[0]));
  };
  uint64_t out = 5;
  HeddleArgument argument = tensor(&out, {}, {});
  HeddleLaunch call = {&argument, 1, {250, 2, 1}, on(0x55).stream};
  std::array<double, 2> seconds;
  ASSERT_EQ(heddleTime(module.get(), &call, 2, seconds.data()), HeddleSuccess);
  EXPECT_EQ(seconds, (std::array{0.5, 0.5}));
  EXPECT_EQ(seen, (Words{6, 6}));
  EXPECT_EQ(out, 5u);

  mockCuda.capturing = 0x55;
  EXPECT_EQ(heddleTime(module.get(), &call, 2, seconds.data()), HeddleInvalid);
  EXPECT_TRUE(errorHas("cannot time k while a CUDA graph is captured"));
  mockCuda.capturing = 0;
}

TEST_F(Cuda, SaysWhyALoadFails) {
  EXPECT_FALSE(load(device(HeddleDeviceCuda, 1), image.bytes(), nullptr));
  EXPECT_TRUE(errorHas("k was compiled for sm_90, and this GPU is sm_75"));
  EXPECT_FALSE(load(gpu, image.bytes(), nullptr));
  EXPECT_TRUE(errorHas("(CUDA_ERROR_INVALID_PTX)\nno entry here"));
  image.registers = 176;
  EXPECT_FALSE(loadWith(3));
  EXPECT_TRUE(errorHas("168 registers a thread, and its code needs 176"));
  image.shared_bytes = 300000;
  EXPECT_FALSE(loadWith(3));
  EXPECT_TRUE(errorHas("cannot give k 300000 bytes of shared memory"));
}

TEST_F(Cuda, SaysWhenMemoryRunsOut) {
  void *memory = nullptr;
  EXPECT_EQ(heddleAllocate(gpu, size_t(1) << 40, &memory), HeddleDeviceFailed);
  EXPECT_TRUE(errorHas("cannot allocate 1099511627776 bytes on the GPU"));
  ASSERT_EQ(heddleAllocate(gpu, 0, &memory), HeddleSuccess);
  heddleFree(gpu, memory);
}

} // namespace
