//===- Api.cpp - The C API of bundles and plans ---------------------------===//

#include "heddle-c/Bundle.h"

#include "Bundle/LoadedPlan.h"

#include <cstring>

using namespace heddle::runtime;

/// As `guarded`, and puts the path before what is wrong with its file.
template <typename Body>
static HeddleStatus guardedFile(const char *path, Body body) {
  return guarded([&] {
    try {
      body();
    } catch (const Failure &failure) {
      if (failure.status != HeddleBadFile)
        throw;
      fail(HeddleBadFile, path, ": ", failure.what());
    }
  });
}

HeddleStatus heddleBundleOpen(const char *path, HeddleBundle **bundle) {
  return guardedFile(path, [&] {
    *bundle = new HeddleBundle(std::make_shared<const BundleFile>(path));
  });
}

HeddleStatus heddleBundleRead(const void *bytes, size_t size,
                              HeddleBundle **bundle) {
  return guarded([&] {
    *bundle = new HeddleBundle(std::make_shared<const BundleFile>(
        std::span(static_cast<const uint8_t *>(bytes), size)));
  });
}

void heddleBundleDestroy(HeddleBundle *bundle) { delete bundle; }

const HeddleBundleInfo *heddleBundleDescribe(const HeddleBundle *bundle) {
  return &bundle->info;
}

HeddleStatus heddleBundleMeasure(const HeddleBundle *bundle,
                                 const HeddleArgument *arguments,
                                 size_t argumentCount, HeddleTensor *results,
                                 size_t *arenaBytes) {
  return guarded([&] {
    auto bound = bundle->binder->bind({arguments, argumentCount});
    for (const auto &result : bundle->binder->plan->results)
      *results++ = bound->sizes.layOut(*result);
    *arenaBytes = bound->arenaBytes;
  });
}

HeddleStatus heddleBundleSave(const HeddleBundle *bundle, const char *path,
                              const char *notes, const HeddleTensor *constants,
                              size_t constantCount, HeddleDevice *device,
                              HeddleStream stream) {
  return guardedFile(path, [&] {
    bundle->save(path, notes ? notes : "", {constants, constantCount}, *device,
                 stream);
  });
}

HeddleStatus heddlePlanLoad(HeddleDevice *device, const HeddleBundle *bundle,
                            HeddlePlan **plan) {
  return guarded([&] {
    const PlanImage &image = bundle->binder->plan;
    if (!device->runs(image->target))
      fail(HeddleInvalid, image->name, " was compiled for ", image->target,
           ", and this device is ", device->target(), " (", device->model(),
           ")");
    *plan = device->load(*bundle).release();
  });
}

void heddlePlanDestroy(HeddlePlan *plan) { delete plan; }

HeddleStatus heddlePlanRun(HeddlePlan *plan, const HeddleRun *run) {
  return guarded([&] { plan->run(*run, nullptr); });
}

HeddleStatus heddlePlanTrace(HeddlePlan *plan, const HeddleRun *run,
                             char **json) {
  return guarded([&] {
    std::string trace;
    plan->run(*run, &trace);
    *json = strdup(trace.c_str());
    if (!*json)
      throw std::bad_alloc();
  });
}
