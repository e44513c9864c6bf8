//===- HipAbiTest.cpp - Our declarations of HIP against its headers -------===//

#include "HIP/Abi.h"

#include "GPU/Gpu.h"

#include <gtest/gtest.h>
#include <hip/hip_runtime_api.h>

namespace ours = heddle::runtime::hip;

namespace {

/// The type of HIP's that one of ours stands for.
template <typename Type>
struct Real {
  using type = Type;
};
template <typename Type>
struct Real<Type *> {
  using type = typename Real<Type>::type *;
};
template <typename Result, typename... Parameters>
struct Real<Result(Parameters...)> {
  using type = typename Real<Result>::type(typename Real<Parameters>::type...);
};

#define STANDS_FOR(our, their)                                                 \
  template <>                                                                  \
  struct Real<ours::our> {                                                     \
    using type = their;                                                        \
  }
#define IS_PASSED_AS(our, their)                                               \
  STANDS_FOR(our, their);                                                      \
  static_assert(sizeof(ours::our) == sizeof(their) &&                          \
                std::is_enum_v<ours::our> == std::is_enum_v<their>)

IS_PASSED_AS(Attribute, hipDeviceAttribute_t);
IS_PASSED_AS(CaptureMode, hipStreamCaptureMode);
IS_PASSED_AS(CaptureStatus, hipStreamCaptureStatus);
IS_PASSED_AS(CopyKind, hipMemcpyKind);
IS_PASSED_AS(Error, hipError_t);
IS_PASSED_AS(Event, hipEvent_t);
IS_PASSED_AS(Function, hipFunction_t);
IS_PASSED_AS(Graph, hipGraph_t);
IS_PASSED_AS(GraphExec, hipGraphExec_t);
IS_PASSED_AS(Module, hipModule_t);
IS_PASSED_AS(Node, hipGraphNode_t);
IS_PASSED_AS(Stream, hipStream_t);
STANDS_FOR(Properties, hipDeviceProp_t);

/// Some calls have templates beside them. The cast picks the C function, and
/// compiles only if that has exactly this type.
#define HAS_OUR_TYPE(member, function)                                         \
  requires {                                                                   \
    static_cast<typename Real<decltype(Table::member)>::type>(&::function);    \
  }

template <typename Table>
void checkFunctions() {
#define CHECK(name, ...) EXPECT_TRUE((HAS_OUR_TYPE(name, name))) << #name;
  HEDDLE_HIP_FUNCTIONS(CHECK)
  EXPECT_TRUE((HAS_OUR_TYPE(getProperties, hipGetDeviceProperties)));
#if HIP_VERSION >= 50500000
  EXPECT_TRUE(
      (HAS_OUR_TYPE(launchCooperative, hipModuleLaunchCooperativeKernel)));
#endif
  EXPECT_FALSE((HAS_OUR_TYPE(hipFree, hipMalloc)));
}

TEST(HipAbi, FunctionsHaveTheirTypes) { checkFunctions<ours::Functions>(); }

TEST(HipAbi, ConstantsHaveTheirValues) {
  EXPECT_EQ(int{ours::Success}, int{hipSuccess});
  EXPECT_EQ(int{ours::NoDevice}, int{hipErrorNoDevice});
  EXPECT_EQ(int{ours::NotReady}, int{hipErrorNotReady});
  EXPECT_EQ(int{ours::InvalidDevice}, int{hipErrorInvalidDevice});
  EXPECT_EQ(int{ours::CacheSize}, int{hipDeviceAttributeL2CacheSize});
  EXPECT_EQ(int{ours::ProcessorCount},
            int{hipDeviceAttributeMultiprocessorCount});
  EXPECT_EQ(int{ours::NotCapturing}, int{hipStreamCaptureStatusNone});
  EXPECT_EQ(int{ours::CopyByAddress}, int{hipMemcpyDefault});
  EXPECT_EQ(heddle::runtime::Gpu::relaxedCapture,
            int{hipStreamCaptureModeRelaxed});
  EXPECT_EQ(ours::streamNonBlocking, unsigned{hipStreamNonBlocking});
  EXPECT_EQ(ours::eventDisableTiming, unsigned{hipEventDisableTiming});
  EXPECT_EQ(ours::hostMapped, unsigned{hipHostMallocMapped});
  EXPECT_EQ(ours::hostCoherent, unsigned{hipHostMallocCoherent});
}

TEST(HipAbi, PropertiesFitAndHaveTheirNamesInPlace) {
  using ours::Properties;
  EXPECT_GE(sizeof(Properties), sizeof(hipDeviceProp_t));
  EXPECT_GE(alignof(Properties), alignof(hipDeviceProp_t));
  EXPECT_EQ(offsetof(hipDeviceProp_t, name), 0u);
  EXPECT_EQ(offsetof(hipDeviceProp_t, gcnArchName),
            HIP_VERSION_MAJOR < 6 ? Properties::chipNameBefore6
                                  : Properties::chipNameFrom6);
  EXPECT_EQ(sizeof(hipDeviceProp_t::name), Properties::nameSize);
  EXPECT_EQ(sizeof(hipDeviceProp_t::gcnArchName), Properties::nameSize);
}

} // namespace
