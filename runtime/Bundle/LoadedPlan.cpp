//===- LoadedPlan.cpp - What plans on any device share --------------------===//

#include "Bundle/LoadedPlan.h"

#include "Arguments.h"
#include "CPU/Features.h"

#include <list>

using namespace heddle::runtime;

HeddlePlan::HeddlePlan(const HeddleBundle &bundle)
    : binder(bundle.binder), plan(binder->plan), world(bundle.world),
      constants(bundle.cutConstants()), constantBases(plan.valueCount()),
      stages(bundle.stages) {
  if (!world)
    fail(HeddleInvalid, plan->name, " has the mesh ", plan.describeMesh(),
         ", so its ranks must join a world before they load it");
  for (size_t step = 0; step < plan->steps.size(); ++step) {
    if (const auto *collective = plan->steps[step]->action.AsCollective())
      collectives.try_emplace(
          step, *collective, plan.mesh,
          join("the ", plan.describeFlight(step), " of ", plan->name));
    if (plan.isLaunch(step) &&
        plan.kernels[plan.launch(step).kernel]->syncs_grid)
      syncedSteps.push_back(step);
  }
  for (const HeddleBundle::Constant &constant : constants)
    constantBases[constant.argument] = uint64_t(constant.bytes.data());
  for (const std::string &memory : plan.memories)
    spares.push_back(!memory.empty() || runsOnHost(plan->target)
                         ? SpareArena::get(memory)
                         : nullptr);
  loadHostKernels();
}

void HeddlePlan::loadHostKernels() {
  modules.resize(plan.kernels.size());
  HeddleDevice *host = nullptr;
  if (HeddleStatus status = heddleDeviceGet(HeddleDeviceHost, 0, &host))
    fail(status, heddleLastError());
  if (std::string missing = findMissingFeatures(plan->features);
      !missing.empty())
    fail(HeddleInvalid, plan->name, " was compiled for a processor with ",
         missing, ", which this one (", host->model(), ") lacks");
  for (const auto &library : plan->libraries)
    libraries.emplace_back(library->code);
  for (size_t i = 0; i < modules.size(); ++i)
    if (const KernelImage &image = plan.kernels[i]; runsOnHost(image->target))
      modules[i] =
          host->load(KernelImage(plan->kernels[i]->image),
                     libraries[plan->kernels[i]->library].find(image->entry));
}

HeddlePlan::Run HeddlePlan::check(const HeddleRun &given) const {
  Bound bound = binder->bind({given.arguments, given.argumentCount});
  if (given.resultCount != plan->results.size())
    fail(HeddleInvalid, plan->name, " has ", plan->results.size(),
         " results, not ", given.resultCount);
  for (size_t i = 0; i < given.resultCount; ++i)
    binder->signature.checkTensor(plan->arguments.size() + i, given.results[i],
                                  bound->sizes);
  if (given.arena && given.arenaBytes < bound->arenaBytes)
    fail(HeddleInvalid, plan->name, ": the arena has ", given.arenaBytes,
         " bytes, and needs ", bound->arenaBytes);
  if (uintptr_t(given.arena) % 16)
    fail(HeddleInvalid, plan->name,
         ": the arena must start on a multiple of 16 bytes");
  Run run = {given, bound, std::vector<uint64_t>(spares.size()), nullptr};
  run.arenaBytes = bound->arenaBytes;
  run.arenas[PlanImage::deviceMemory] = uint64_t(given.arena);
  binder->signature.checkOverlaps(run);
  for (size_t step : syncedSteps)
    checkResident(moduleOf(step), bound->blocks(step));
  return run;
}

void HeddlePlan::meet(const Run &run, bool isTraced) {
  if (isTraced)
    return world->meet(stages->describeRun("traces", run.bound->sizes));
  if (agreedBound != run.bound) {
    agreedIntent.emplace(stages->describeRun("runs", run.bound->sizes));
    agreedBound = run.bound;
  }
  world->meet(*agreedIntent);
}

void HeddlePlan::run(const HeddleRun &given, std::string *trace) {
  bool isAlone = world->size == 1;
  auto turn = isAlone && collectives.empty()
                  ? std::unique_lock<std::recursive_mutex>()
                  : world->takeTurn();
  Run run;
  std::list<SpareArena::Lease> leases;
  try {
    run = check(given);
    for (size_t memory = 0; memory < spares.size(); ++memory)
      if (int64_t bytes = run.bound->placement.arenaBytes[memory];
          bytes && spares[memory] && !run.arenas[memory])
        run.arenas[memory] =
            leases.emplace_back(*spares[memory], bytes).address();
  } catch (const Failure &failure) {
    // The caller of an unsuited bundle comes back with another.
    if (!isAlone && failure.status != HeddleUnsuited)
      world->refuse(failure.what());
    throw;
  }
  if (!isAlone)
    meet(run, trace);

  Timeline timeline;
  run.timeline = trace ? &timeline : nullptr;
  try {
    execute(run);
  } catch (const std::exception &error) {
    if (trace || !collectives.empty())
      world->abortFor(error.what());
    throw;
  }
  if (trace)
    *trace = timeline.format(plan, *run.bound, *world);
}

std::vector<uint64_t> HeddlePlan::findBases(const Run &run) const {
  std::vector<uint64_t> bases;
  bases.reserve(constantBases.size() + run.arenas.size());
  bases = constantBases;
  for (size_t i = 0; i < run.argumentCount; ++i)
    if (size_t index = binder->signature.passed[i];
        !plan.isAbsent(plan.value(index)))
      bases[index] = wordOf(run.arguments[i]);
  for (size_t i = 0; i < run.resultCount; ++i)
    bases[plan->arguments.size() + i] = uint64_t(run.results[i].data);
  bases.insert(bases.end(), run.arenas.begin(), run.arenas.end());
  return bases;
}

void HeddlePlan::launchOnHost(const Run &run, size_t step,
                              std::span<const uint64_t> bases,
                              std::vector<uint64_t> &words) const {
  if (!run.bound->blocks(step))
    return;
  run.bound->getWords(step, bases, words);
  Timeline::Clock::time_point start;
  if (run.timeline)
    start = Timeline::Clock::now();
  moduleOf(step).launch(
      PackedLaunch{words, nullptr, nullptr, run.seed, run.listener});
  if (run.timeline)
    run.timeline->add(step, start);
}
