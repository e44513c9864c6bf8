//===- Launch.cpp - Compiles, loads and runs kernels ----------------------===//

#include "Launch.h"

#include "Inbox.h"

#include <charconv>
#include <cstdlib>
#include <cstring>

namespace heddle::python {
namespace {

Output checked(HeddleOutput *made) {
  Output output(made, heddleOutputDestroy);
  const HeddleDiagnostic *error = heddleOutputError(made);
  if (!error)
    return output;
  auto known = [](uint32_t number) -> py::object {
    return number ? py::object(py::int_(number)) : py::none();
  };
  raise("CompileError", decode(error->message),
        *error->file ? decode(error->file) : py::none(), known(error->line),
        known(error->column), known(error->endColumn));
}

} // namespace

uint64_t simulatorSeed() {
  const char *text = std::getenv("HEDDLE_SIM_SEED");
  uint64_t seed = 0;
  if (!text || !*text)
    return seed;
  const char *end = text + std::strlen(text);
  auto [stop, error] = std::from_chars(text, end, seed);
  if (stop != end || error != std::errc())
    refuse("HEDDLE_SIM_SEED must be a whole number below 2^64, not '" +
           std::string(text) + "'");
  return seed;
}

py::bytes compile(std::string_view source, const std::string &target,
                  const std::string &stage,
                  const std::optional<std::string> &ptxas, bool fuse,
                  std::optional<std::string> cache) {
  HeddleKernelCache disk = {
      cache ? cache->data() : nullptr,
      [](void *directory, const void *key, size_t keySize, size_t *size) {
        void *data = nullptr;
        return heddleCacheRead(static_cast<char *>(directory), key, keySize,
                               &data, size)
                   ? nullptr
                   : data;
      },
      [](void *directory, const void *key, size_t keySize, const void *data,
         size_t size) {
        heddleCacheWrite(static_cast<char *>(directory), key, keySize, data,
                         size);
      }};
  HeddleCompileOptions options = {sizeof options,
                                  ptxas ? ptxas->c_str() : nullptr,
                                  cache ? &disk : nullptr, !fuse};
  Output output = checked(withoutGil([&] {
    return heddleCompileWith(source.data(), source.size(), target.c_str(),
                             stage.c_str(), &options);
  }));
  size_t size = 0;
  const char *data = heddleOutputData(output.get(), &size);
  return {data, size};
}

Module::Module(std::string_view image, const std::string &target, Device device)
    : simulated(target.starts_with("sim:")) {
  HeddleDevice *opened = device.open();
  void *entry = nullptr;
  if (device.isHost()) {
    linked = checked(withoutGil(
        [&] { return heddleLinkImage(image.data(), image.size()); }));
    entry = heddleOutputEntry(linked.get());
  }
  HeddleModule *module = nullptr;
  check(withoutGil([&] {
    return heddleModuleLoad(opened, image.data(), image.size(), entry, &module);
  }));
  loaded.reset(module);
}

HeddleLaunch Module::describe(const Call &call, const Grid &grid,
                              HeddleListener listener) const {
  return {call.arguments.data(),
          call.arguments.size(),
          {grid[0], grid[1], grid[2]},
          call.stream,
          call.device.isHost(),
          simulated ? simulatorSeed() : 0,
          listener};
}

void Module::launch(const Call &call, const Grid &grid, const bool *written,
                    py::list *counts) const {
  Inbox inbox;
  HeddleLaunch launch = describe(call, grid, inbox.listener(counts));
  HeddleStatus status =
      withoutGil([&] { return heddleLaunch(loaded.get(), &launch); });
  // A kernel that fails may have written, too.
  if (written && status != HeddleInvalid)
    call.markChanged(written);
  inbox.deliver(status);
  // An allocator of host memory knows nothing of this stream, and may reuse a
  // tensor as soon as the caller lets go of it.
  if (!call.pinned.empty() && !isCaptured(call)) {
    HeddleDevice *device = call.device.open();
    check(withoutGil(
        [&] { return heddleStreamSynchronize(device, call.stream); }));
  }
  if (counts)
    inbox.appendCounts(*counts);
}

std::vector<double> Module::time(const Call &call, const Grid &grid,
                                 size_t count) const {
  Inbox inbox;
  HeddleLaunch launch = describe(call, grid, inbox.listener(false));
  std::vector<double> seconds(count);
  inbox.deliver(withoutGil([&] {
    return heddleTime(loaded.get(), &launch, count, seconds.data());
  }));
  return seconds;
}

bool isCaptured(const Call &call) {
  bool capturing = false;
  check(heddleStreamIsCapturing(call.device.open(), call.stream, &capturing));
  return capturing;
}

void synchronize() {
  Inbox inbox;
  inbox.deliver(
      withoutGil([&] { return heddleSynchronize(inbox.listener(false)); }));
}

} // namespace heddle::python
