//===- Plans.h - Plans and bundles made by hand ---------------------------===//

#ifndef HEDDLE_TEST_RUNTIME_PLANS_H
#define HEDDLE_TEST_RUNTIME_PLANS_H

#include "Bundle_generated.h"
#include "Support.h"
#include "heddle-c/Bundle.h"

#include <xxhash.h>

#include <cstring>
#include <fstream>

namespace heddle::test {

using Bundle = std::unique_ptr<HeddleBundle, void (*)(HeddleBundle *)>;
using Loaded = std::unique_ptr<HeddlePlan, void (*)(HeddlePlan *)>;
using Ints = std::vector<int32_t>;

inline std::string readFile(const std::string &path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

/// Makes the checksum match.
inline std::string seal(std::string bytes) {
  uint64_t sum = XXH3_64bits(bytes.data() + 24, bytes.size() - 24);
  std::memcpy(bytes.data() + 16, &sum, sizeof sum);
  return bytes;
}

inline std::string pack(const bundle::PlanT &plan, bundle::Format version) {
  flatbuffers::FlatBufferBuilder builder;
  bundle::FinishPlanBuffer(builder, bundle::Plan::Pack(builder, &plan));
  bundle::Header header(uint64_t(bundle::Format::Magic), uint64_t(version), 0,
                        builder.GetSize(), 0, 0, 0);
  return seal(std::string(reinterpret_cast<char *>(&header), sizeof header)
                  .append(reinterpret_cast<char *>(builder.GetBufferPointer()),
                          builder.GetSize()));
}

/// Null if the runtime refuses it.
inline Bundle read(const std::string &bytes) {
  HeddleBundle *bundle = nullptr;
  heddleBundleRead(bytes.data(), bytes.size(), &bundle);
  return {bundle, heddleBundleDestroy};
}

inline Loaded load(HeddleDevice *on, const Bundle &bundle) {
  EXPECT_TRUE(bundle) << heddleLastError();
  HeddlePlan *plan = nullptr;
  if (bundle)
    heddlePlanLoad(on, bundle.get(), &plan);
  return {plan, heddlePlanDestroy};
}

/// An image of the stand-in kernel `add`, but for its code.
inline Image describeAdder(const char *target) {
  Image image(target);
  image.threads = 64;
  image.addTensor("a", 1, 32);
  image.addTensor("b", 1, 32);
  image.addTensor("out", 1, 32).written = true;
  image.add("k", image::ParameterKind::Int);
  return image;
}

/// A function of the vectors `x` and `y`, of `n` elements each, and the int
/// `k`:
///
///   step 0, stream 0:  t0  = x + x + k
///   step 1, stream 1:  t1  = x + y + n
///   step 2, stream 0:  out = t0 + t1
struct Diamond : bundle::PlanT {
  enum Buffer : uint8_t { X, Y, K, Out, T0, T1 };

  explicit Diamond(const char *forTarget) : image(describeAdder(forTarget)) {
    name = "diamond";
    target = forTarget;
    symbols = 1;
    streams = 2;
    addVector(arguments, "x");
    addVector(arguments, "y");
    arguments.emplace_back(new bundle::ValueT)->name = "k";
    arguments.back()->kind = bundle::Kind::Int;
    addVector(results, "out");
    for (int i = 0; i < 2; ++i) {
      temporaries.emplace_back(new bundle::TemporaryT)->element_bits = 32;
      temporaries.back()->elements = n;
    }
    temporaries[1]->above = {0};

    addStep(X, X, T0);
    operand(0, 3).buffer = K;
    addStep(X, Y, T1).stream = 1;
    operand(1, 3).offset = n;
    addStep(T0, T1, Out).after = {1};
  }

  uint32_t size(bundle::SizeOp op, int64_t a, int64_t b = 0) {
    sizes.emplace_back(op, a, b);
    return uint32_t(sizes.size() - 1);
  }
  uint32_t constant(int64_t a) { return size(bundle::SizeOp::Constant, a); }

  bundle::LaunchT &launch(int step) { return *steps[step]->action.AsLaunch(); }
  bundle::OperandT &operand(int step, int index) {
    return *launch(step).operands[index];
  }

  /// Gives `y` four elements, and makes it a constant.
  void holdY() {
    arguments[Y]->constant = true;
    arguments[Y]->shape = operand(1, 1).shape = {constant(4)};
  }

  std::string bytes() {
    std::string code = image.bytes();
    kernels.clear();
    kernels.emplace_back(new bundle::KernelT)
        ->image.assign(code.begin(), code.end());
    return pack(*this, bundle::Format::Version);
  }

  Image image;
  const uint32_t n = size(bundle::SizeOp::Symbol, 0), zero = constant(0),
                 one = constant(1);

private:
  void addVector(decltype(arguments) &values, const char *valueName) {
    bundle::ValueT &value = *values.emplace_back(new bundle::ValueT);
    value.name = valueName;
    value.dtype = "int32";
    value.element_bits = 32;
    value.shape = {n};
    value.strides = {one};
  }

  bundle::StepT &addStep(Buffer a, Buffer b, Buffer out) {
    bundle::LaunchT added;
    added.grid = {n, one, one};
    for (int buffer : {int(a), int(b), int(out), -1}) {
      auto &each = *added.operands.emplace_back(new bundle::OperandT);
      each.buffer = buffer;
      each.offset = zero;
      if (buffer >= 0) {
        each.shape = {n};
        each.strides = {one};
      }
    }
    steps.emplace_back(new bundle::StepT)->action.Set(std::move(added));
    return *steps.back();
  }
};

/// The memory for a run of a Diamond.
struct Call {
  explicit Call(int n, int k = 100) : x(n), y(n), out(n, -1) {
    for (int i = 0; i < n; ++i) {
      x[i] = i;
      y[i] = 10 * i;
      expected.push_back(13 * i + n + k);
    }
    arguments = {tensor(x.data(), {n}, {1}), tensor(y.data(), {n}, {1}), {}};
    arguments[2].kind = HeddleArgumentInt;
    arguments[2].integer = k;
    result = tensor(out.data(), {n}, {1}).tensor;
  }

  const HeddleRun *describe() {
    options.arguments = arguments.data();
    options.argumentCount = arguments.size();
    options.results = &result;
    options.resultCount = 1;
    return &options;
  }

  HeddleStatus run(const Loaded &plan) {
    return plan ? heddlePlanRun(plan.get(), describe()) : HeddleBadFile;
  }

  /// Or the error.
  std::string trace(const Loaded &plan) {
    char *text = nullptr;
    if (!plan || heddlePlanTrace(plan.get(), describe(), &text))
      return heddleLastError();
    std::string json = text;
    std::free(text);
    return json;
  }

  Ints x, y, out, expected;
  Arguments arguments;
  HeddleTensor result;
  HeddleRun options = {};
};

} // namespace heddle::test

#endif // HEDDLE_TEST_RUNTIME_PLANS_H
