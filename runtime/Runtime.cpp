//===- Runtime.cpp - The C API of the runtime -----------------------------===//

#include "heddle-c/Runtime.h"

#include "Arguments.h"
#include "Cache.h"
#include "Device.h"
#include "Facts.h"
#include "Failure.h"
#include "GPU/GpuDevice.h"
#include "Lists.h"
#include "Overlaps.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

using namespace heddle::runtime;

namespace {

thread_local std::string lastError;

class Devices {
public:
  /// Never destroyed: at exit a driver may be gone before we are.
  static Devices &instance() {
    static auto *devices = new Devices;
    return *devices;
  }

  HeddleDevice &get(HeddleDeviceKind kind, int ordinal) {
    std::scoped_lock lock(mutex);
    auto found = opened.find({kind, ordinal});
    if (found == opened.end())
      found = opened.try_emplace({kind, ordinal}, open(kind, ordinal)).first;
    return *found->second;
  }

  std::vector<HeddleDevice *> inUse() {
    std::scoped_lock lock(mutex);
    std::vector<HeddleDevice *> devices;
    devices.reserve(opened.size());
    for (const auto &[key, device] : opened)
      devices.push_back(device.get());
    return devices;
  }

private:
  static std::unique_ptr<HeddleDevice> open(HeddleDeviceKind kind,
                                            int ordinal) {
    switch (kind) {
    case HeddleDeviceHost:
      return openHostDevice(ordinal);
    case HeddleDeviceCuda:
      return std::make_unique<GpuDevice>(openCudaGpu(ordinal));
    case HeddleDeviceHip:
      return std::make_unique<GpuDevice>(openHipGpu(ordinal));
    }
    fail(HeddleInvalid, "there is no kind of device numbered ", int(kind));
  }

  std::mutex mutex;
  std::map<std::pair<HeddleDeviceKind, int>, std::unique_ptr<HeddleDevice>>
      opened;
};

std::string_view bytes(const void *data, size_t size) {
  return {static_cast<const char *>(data), size};
}

} // namespace

HeddleStatus heddle::runtime::remember(HeddleStatus status,
                                       const char *message) noexcept {
  try {
    lastError = message;
  } catch (const std::bad_alloc &) {
    lastError.clear();
  }
  return status;
}

const char *heddleLastError() { return lastError.c_str(); }

HeddleStatus heddleDeviceGet(HeddleDeviceKind kind, int32_t ordinal,
                             HeddleDevice **device) {
  return guarded([&] { *device = &Devices::instance().get(kind, ordinal); });
}

const char *heddleDeviceTarget(const HeddleDevice *device) {
  return device->target();
}

bool heddleDeviceRuns(const HeddleDevice *device, const char *target) {
  return device->runs(target);
}

const char *heddleDeviceModel(const HeddleDevice *device) {
  return device->model();
}

HeddleStatus heddleAllocate(HeddleDevice *device, size_t size, void **memory) {
  return guarded([&] { *memory = device->allocate(size ? size : 1); });
}

void heddleFree(HeddleDevice *device, void *memory) {
  if (memory)
    guarded([&] { device->free(memory); });
}

HeddleStatus heddleCopy(HeddleDevice *device, void *to, const void *from,
                        size_t size, HeddleStream stream) {
  return guarded([&] {
    if (size)
      device->copy(to, from, size, stream);
  });
}

HeddleStatus heddleStreamCreate(HeddleDevice *device, HeddleStream *stream) {
  return guarded([&] { *stream = device->createStream(); });
}

void heddleStreamDestroy(HeddleDevice *device, HeddleStream stream) {
  guarded([&] { device->destroyStream(stream); });
}

HeddleStatus heddleStreamWait(HeddleDevice *device, HeddleStream stream,
                              HeddleStream other) {
  return guarded([&] { device->wait(stream, other); });
}

HeddleStatus heddleStreamSynchronize(HeddleDevice *device,
                                     HeddleStream stream) {
  return guarded([&] { device->finish(stream); });
}

HeddleStatus heddleStreamIsCapturing(HeddleDevice *device, HeddleStream stream,
                                     bool *capturing) {
  return guarded([&] { *capturing = device->isCapturing(stream); });
}

HeddleStatus heddleMakeList(const HeddleListItem *items, size_t count,
                            int32_t elementBits, bool readOnly, int64_t *rows,
                            HeddleArgument arguments[2]) {
  return guarded([&] {
    makeList({items, count}, elementBits, readOnly, rows, arguments);
  });
}

const char *heddleFindFlaw(const HeddleTensor *tensor) {
  return findFlaw(*tensor);
}

HeddleStatus heddleMapTensor(HeddleDevice *device, HeddleTensor *tensor) {
  return guarded([&] {
    if (const char *flaw = findFlaw(*tensor))
      fail(HeddleInvalid, "the tensor ", flaw);
    ByteRange range = byteRange(*tensor);
    if (range.empty())
      return;
    size_t before = uintptr_t(tensor->data) - range.begin;
    void *mapped = device->map(static_cast<char *>(tensor->data) - before,
                               range.end - range.begin);
    tensor->data = static_cast<char *>(mapped) + before;
  });
}

HeddleStatus heddleFindFacts(const HeddleArgument *arguments,
                             const bool *written, size_t count,
                             HeddleFacts *facts) {
  return guarded([&] {
    for (size_t i = 0; i < count; ++i)
      if (arguments[i].kind == HeddleArgumentTensor)
        if (const char *flaw = findFlaw(arguments[i].tensor))
          fail(HeddleInvalid, "argument ", i, " ", flaw);
    std::span all(arguments, count);
    checkLists(all);
    Overlaps overlaps(all, [&](size_t i) { return written[i]; });
    for (size_t i = 0; i < count; ++i) {
      facts[i] = {-1, false, false, false, false, false};
      if (arguments[i].kind != HeddleArgumentTensor)
        continue;
      const HeddleTensor &tensor = arguments[i].tensor;
      // One compile serves every list, wherever its items lie.
      if (arguments[i].isList || isTable(all, i))
        facts[i].unitDim = int8_t(tensor.rank - 1);
      else
        facts[i] = findLayoutFacts(tensor, chooseUnitDim(tensor));
      facts[i].distinct = overlaps.isDistinct(i);
    }
  });
}

HeddleStatus heddleModuleLoad(HeddleDevice *device, const void *image,
                              size_t size, void *entry, HeddleModule **module) {
  return guarded([&] {
    KernelImage verified({static_cast<const uint8_t *>(image), size});
    *module = device->load(std::move(verified), entry).release();
  });
}

void heddleModuleDestroy(HeddleModule *module) { delete module; }

HeddleStatus heddleLaunch(HeddleModule *module, const HeddleLaunch *launch) {
  return guarded([&] {
    if (checkLaunch(module->image, *launch) > 0)
      module->launch(*launch);
  });
}

HeddleStatus heddleTime(HeddleModule *module, const HeddleLaunch *launch,
                        size_t count, double *seconds) {
  return guarded([&] {
    std::fill_n(seconds, count, 0);
    if (checkLaunch(module->image, *launch) > 0)
      module->time(*launch, {seconds, count});
  });
}

HeddleStatus heddleSynchronize(HeddleListener listener) {
  return guarded([&] {
    for (HeddleDevice *device : Devices::instance().inUse())
      device->synchronize(listener);
  });
}

HeddleStatus heddleCacheRead(const char *directory, const void *key,
                             size_t keySize, void **data, size_t *size) {
  return guarded([&] {
    std::string entry = readCache(directory, bytes(key, keySize));
    *data = std::malloc(entry.size() + 1);
    if (!*data)
      throw std::bad_alloc();
    std::memcpy(*data, entry.c_str(), entry.size() + 1);
    *size = entry.size();
  });
}

HeddleStatus heddleCacheWrite(const char *directory, const void *key,
                              size_t keySize, const void *data, size_t size) {
  return guarded(
      [&] { writeCache(directory, bytes(key, keySize), bytes(data, size)); });
}
