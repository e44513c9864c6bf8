//===- GpuPlan.cpp - Runs a plan on a GPU ---------------------------------===//

#include "Bundle/LoadedPlan.h"
#include "GPU/GpuDevice.h"
#include "GPU/GpuFlights.h"
#include "GPU/Replays.h"
#include "GPU/Streams.h"
#include "StagedLaunch.h"

namespace heddle::runtime {
namespace {

/// The arenas of runs that bring none.
class Arenas {
public:
  explicit Arenas(Gpu &gpu) : gpu(gpu), released(makeEvent(gpu, false)) {}

  /// Runs share one, so each waits for the one before.
  void *acquire(size_t size, HeddleStream stream) {
    if (shared)
      waitForEvent(gpu, released.get(), stream);
    if (size > sharedSize) {
      RelaxedCaptureScope relaxed(gpu);
      if (shared)
        waitForStream(gpu, stream);
      shared.reset();
      sharedSize = 0;
      shared = makeMemory(gpu, size);
      sharedSize = size;
    }
    return shared.get();
  }

  /// A failure here is the stream's, and its next use reports it.
  void release(HeddleStream stream) { gpu.record(released.get(), stream); }

  /// For a caller's graph, which may be replayed at any time.
  void *keep(size_t size) {
    return kept.emplace_back(makeMemory(gpu, size)).get();
  }

private:
  Gpu &gpu;
  Handle released, shared;
  size_t sharedSize = 0;
  std::vector<Handle> kept;
};

class GpuPlan final : public HeddlePlan {
public:
  /// The GPU is current.
  GpuPlan(GpuDevice &device, const HeddleBundle &bundle)
      : HeddlePlan(bundle), device(device), gpu(*device.gpu),
        loaded(std::make_unique<Loaded>(*this)) {
    for (size_t i = 0; i < modules.size(); ++i)
      if (!modules[i]) {
        modules[i] = device.load(KernelImage(plan->kernels[i]->image), nullptr);
        hasLogs |= !modules[i]->image->records.empty();
      }
    for (size_t step = 0; step < plan->steps.size(); ++step)
      needsHost |= !isOnGpu(step);
    uploadConstants();
  }

  ~GpuPlan() final { device.retire(std::move(loaded)); }

private:
  /// What must be released while the GPU is current.
  struct Loaded {
    explicit Loaded(const GpuPlan &own)
        : streams(own.gpu, own.plan), arenas(own.gpu), replays(own.gpu),
          airfield(own.gpu, own.plan, own.world, own.collectives) {}

    Handle constants;
    Streams streams;
    Arenas arenas;
    Replays replays;
    Airfield airfield;
  };

  bool isOnGpu(size_t step) const {
    return plan.isLaunch(step) && !plan.isHostLaunch(step);
  }

  /// Whether this rank passes an argument or a result in the GPU's memory.
  bool livesOnGpu(size_t buffer) const {
    return plan.memoryOf(buffer) == PlanImage::deviceMemory &&
           !plan.isAbsent(plan.value(buffer));
  }

  void uploadConstants() {
    auto moved = std::ranges::partition(constants, [&](const auto &each) {
      return !livesOnGpu(each.argument);
    });
    size_t size = 0;
    for (const HeddleBundle::Constant &constant : moved)
      size = alignUp(size) + constant.bytes.size();
    if (size) {
      loaded->constants = makeMemory(gpu, size);
      Handle stream = makeStream(gpu);
      auto next = uint64_t(loaded->constants.get());
      for (const auto &[argument, bytes, owner] : moved) {
        constantBases[argument] = next;
        if (!bytes.empty())
          copyNow(gpu, reinterpret_cast<void *>(next), bytes.data(),
                  bytes.size(), stream.get());
        next += alignUp(bytes.size());
      }
    }
    constants.erase(moved.begin(), moved.end());
  }

  void execute(const Run &run) final {
    GpuScope scope = device.enter();
    if (isCapturing(gpu, run.stream)) {
      if (run.timeline || run.onHost || needsHost)
        fail(HeddleInvalid, "cannot wait for ", plan->name, " while a ",
             gpu.facts().platform, " graph is captured",
             run.timeline ? ""
             : needsHost  ? "; it has collectives or transfers"
                          : "; use tensors that are on the GPU");
      return enqueueCaptured(run);
    }
    if (device.logs.haveEntries())
      device.logs.drain(gpu, run.listener);
    if (run.onHost)
      runStaged(run);
    else
      enqueue(run);
    if (run.onHost || run.timeline)
      device.logs.drain(gpu, run.listener);
  }

  void runStaged(const Run &run) {
    std::vector all(run.arguments, run.arguments + run.argumentCount);
    for (const HeddleTensor &result : std::span(run.results, run.resultCount))
      all.push_back({HeddleArgumentTensor, {result}, false});
    std::vector<HeddleArgument *> chosen;
    std::vector<HeddleArgument> originals;
    std::vector<bool> written;
    for (size_t i = 0; i < all.size(); ++i) {
      size_t buffer = i < run.argumentCount
                          ? binder->signature.passed[i]
                          : plan->arguments.size() + i - run.argumentCount;
      if (!livesOnGpu(buffer))
        continue;
      originals.push_back(*chosen.emplace_back(&all[i]));
      written.push_back(plan.isWritable(buffer));
    }
    HeddleLaunch original = {};
    original.arguments = originals.data();
    original.argumentCount = originals.size();
    original.stream = run.stream;
    StagedLaunch copies(device, std::move(written), original,
                        StagedLaunch::Copy::All);
    for (size_t i = 0; i < chosen.size(); ++i)
      *chosen[i] = copies.get().arguments[i];

    Run staged = run;
    staged.arguments = all.data();
    std::vector<HeddleTensor> results(run.resultCount);
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = all[run.argumentCount + i].tensor;
    staged.results = results.data();
    enqueue(staged);
    copies.copyBack();
  }

  uint64_t &arena() { return bases[plan.valueCount()]; }

  /// A stream that joins a capture stays in it until the caller ends it, and
  /// would take in other threads' runs. So all steps go to the caller's.
  void enqueueCaptured(const Run &run) {
    std::scoped_lock lock(mutex);
    bases = findBases(run);
    if (!run.arena && run.arenaBytes)
      arena() = uint64_t(loaded->arenas.keep(run.arenaBytes));
    for (size_t step = 0; step < plan->steps.size(); ++step)
      enqueueLaunch(*run.bound, step, run.stream);
  }

  void enqueue(const Run &run) {
    std::scoped_lock lock(mutex);
    bases = findBases(run);
    auto release = [&](Arenas *arenas) { arenas->release(run.stream); };
    std::unique_ptr<Arenas, decltype(release)> borrowed(nullptr, release);
    if (!run.arena && run.arenaBytes) {
      arena() = uint64_t(loaded->arenas.acquire(run.arenaBytes, run.stream));
      borrowed.reset(&loaded->arenas);
    }

    auto logs = hasLogs ? device.logs.hold() : std::unique_lock<std::mutex>();
    if (run.timeline)
      return time(run);
    auto capture = [&](HeddleStream stream) {
      // Draining the logs waits for the GPU, which would end the capture.
      if (!logs)
        logs = device.logs.hold();
      enqueueSteps(run, stream);
    };
    // HIP cannot capture a launch whose blocks must all be resident.
    bool mayReplay = !run.noReplay && !run.onHost && plan->steps.size() > 1 &&
                     syncedSteps.empty() && !needsHost;
    if (!mayReplay ||
        !loaded->replays.launch(run.bound, bases, run.stream, capture))
      enqueueSteps(run, run.stream);
  }

  /// `marks`, if given, has an event for the start and the end of each step.
  void enqueueSteps(const Run &run, HeddleStream caller,
                    std::span<const Handle> marks = {}) {
    auto mark = [&](size_t index, HeddleStream stream) {
      if (!marks.empty())
        recordEvent(gpu, marks[index].get(), stream);
    };
    GpuFlights flights(describeFlights(run, bases), loaded->airfield, caller);
    flights.during([&] {
      loaded->streams.spread(caller, [&](size_t step, HeddleStream stream) {
        if (isOnGpu(step)) {
          mark(2 * step, stream);
          enqueueLaunch(*run.bound, step, stream);
          mark(2 * step + 1, stream);
        } else if (plan.isLaunch(step)) {
          launchOnHost(run, step, bases, words);
        } else {
          flights.perform(step);
        }
      });
      flights.finish();
    });
  }

  void enqueueLaunch(const BoundPlan &bound, size_t step, HeddleStream stream) {
    if (!bound.blocks(step))
      return;
    bound.getWords(step, bases, words);
    uint64_t gate = arena() + bound.gateOffset(plan->steps[step]->stream);
    moduleOf(step).launch(
        PackedLaunch{words, stream, reinterpret_cast<void *>(gate), 0, {}});
  }

  void time(const Run &run) {
    std::vector<Handle> marks(2 * plan->steps.size() + 1);
    for (Handle &event : marks)
      event = makeEvent(gpu, /*timed=*/true);
    // An idle GPU passes an event at once, which ties its clock to the host's.
    Gpu::Event first = marks.back().get();
    waitForStream(gpu, run.stream);
    recordEvent(gpu, first, run.stream);
    Timeline::Clock::time_point start = Timeline::Clock::now();
    if (world->size == 1)
      run.timeline->origin = start;
    enqueueSteps(run, run.stream, marks);
    waitForStream(gpu, run.stream);

    auto read = [&](const Handle &event) {
      float milliseconds = millisecondsBetween(gpu, first, event.get());
      return start + std::chrono::nanoseconds(int64_t(milliseconds * 1e6));
    };
    for (size_t step = 0; step < plan->steps.size(); ++step)
      if (isOnGpu(step) && run.bound->blocks(step))
        run.timeline->add(step, read(marks[2 * step]),
                          read(marks[2 * step + 1]));
    for (const auto &[step, events] : loaded->airfield.events)
      if (events.done)
        run.timeline->add(step, read(events.begun), read(events.done));
  }

  GpuDevice &device;
  Gpu &gpu;
  bool hasLogs = false;
  /// Some step is no launch on the GPU, so no graph can hold a run.
  bool needsHost = false;
  /// Guards all that follows. One run at a time is queued.
  std::mutex mutex;
  std::unique_ptr<Loaded> loaded;
  std::vector<uint64_t> bases, words;
};

} // namespace

std::unique_ptr<HeddlePlan> GpuDevice::load(const HeddleBundle &bundle) {
  GpuScope scope = enter();
  RelaxedCaptureScope relaxed(*gpu);
  return std::make_unique<GpuPlan>(*this, bundle);
}

} // namespace heddle::runtime
