//===- predict.cpp - Runs the model of save_bundle.py on one row ----------===//

#include <heddle-c/Bundle.h>

#include <array>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>

static void check(HeddleStatus status) {
  if (status != HeddleSuccess)
    throw std::runtime_error(heddleLastError());
}

template <size_t Width>
static HeddleTensor asRow(std::array<float, Width> &values) {
  return {values.data(),      /*rank=*/2,           /*elementBits=*/32,
          /*readOnly=*/false, /*shape=*/{1, Width}, /*strides=*/{Width, 1}};
}

static auto loadOnHost(const char *path) {
  HeddleBundle *bundle = nullptr;
  check(heddleBundleOpen(path, &bundle));
  std::unique_ptr<HeddleBundle, void (*)(HeddleBundle *)> owner(
      bundle, heddleBundleDestroy);
  HeddleDevice *host = nullptr;
  check(heddleDeviceGet(HeddleDeviceHost, 0, &host));
  HeddlePlan *plan = nullptr;
  check(heddlePlanLoad(host, bundle, &plan));
  return std::shared_ptr<HeddlePlan>(plan, heddlePlanDestroy);
}

int main(int argc, char **argv) try {
  alignas(16) std::array<float, 4> x = {};
  alignas(16) std::array<float, 2> y = {};
  if (size_t(argc) != 2 + x.size())
    throw std::runtime_error("usage: predict BUNDLE X0 X1 X2 X3");
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = std::stof(argv[2 + i]);

  HeddleArgument argument = {};
  argument.kind = HeddleArgumentTensor;
  argument.tensor = asRow(x);
  HeddleTensor result = asRow(y);
  HeddleRun run = {};
  run.arguments = &argument;
  run.argumentCount = 1;
  run.results = &result;
  run.resultCount = 1;
  check(heddlePlanRun(loadOnHost(argv[1]).get(), &run));
  std::cout << y[0] << " " << y[1] << "\n";
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
