//===- HostDevice.cpp - Runs `cpu` and `sim:` images ----------------------===//

#include "Arguments.h"
#include "CPU/FloatMode.h"
#include "CPU/HostPlan.h"
#include "CPU/ResidentGrid.h"
#include "CPU/ThreadPool.h"
#include "Device.h"
#include "Failure.h"
#include "Log.h"
#include "Memories/HostMemory.h"
#include "Simulator/Simulator.h"
#include "StagedLaunch.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <thread>

namespace heddle::runtime {
namespace {

/// The calling thread's memory for a block's tiles, or null if there is none.
void *threadScratch(size_t size) {
  thread_local HostMemory memory;
  thread_local size_t capacity = 0;
  if (!memory || capacity < size) {
    memory = tryAllocateOnHost(size);
    capacity = size;
  }
  return memory.get();
}

using Clock = std::chrono::steady_clock;

std::atomic<int (*)()> stopCheck;

/// Lets the launching thread ask the stop check, and all see the answer.
class StopPoll {
public:
  explicit StopPoll(Clock::time_point start) : due(start + period) {}

  void poll(Clock::time_point now) {
    if (std::this_thread::get_id() != launcher || now < due)
      return;
    due = now + period;
    if (auto check = stopCheck.load(); check && check())
      stopped = true;
  }
  bool isStopped() const { return stopped.load(std::memory_order_relaxed); }

  /// So many blocks share one reading of the clock.
  static constexpr size_t blocksPerPoll = 64;

private:
  static constexpr std::chrono::milliseconds period{50};
  const std::thread::id launcher = std::this_thread::get_id();
  Clock::time_point due;
  std::atomic<bool> stopped = false;
};

std::string readProcessorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);)
    if (line.starts_with("model name"))
      return line.substr(line.find(": ") + 2);
  return "unknown processor";
}

class HostModule : public HeddleModule {
public:
  HostModule(HeddleDevice &device, KernelImage image, void *entry)
      : HeddleModule(std::move(image)), device(device), entry(entry) {}

  void launch(const HeddleLaunch &given) final {
    checkResident(*this, blocksOf(given));
    std::vector words = packWords(image, given);
    launch(PackedLaunch{words, nullptr, nullptr, given.seed, given.listener});
  }

  void launch(const PackedLaunch &launch) final {
    DefaultFloatMode mode;
    if (image->records.empty())
      return run(launch);

    thread_local std::vector<uint64_t> words(Log::size);
    Log log(words.data());
    setLog(image, launch.words, words.data());
    try {
      run(launch);
    } catch (...) {
      // What was printed helps to explain a fault, and a failed assert is more
      // likely its cause than its effect.
      log.drain(image, launch.listener);
      throw;
    }
    log.drain(image, launch.listener);
  }

  void time(const HeddleLaunch &original, std::span<double> seconds) final {
    HeddleLaunch quiet = original;
    quiet.listener = {};
    StagedLaunch copies(device, image, quiet, StagedLaunch::Copy::Written);
    for (double &each : seconds) {
      if (&each != seconds.data())
        copies.refresh();
      Clock::time_point start = Clock::now();
      launch(copies.get());
      each = std::chrono::duration<double>(Clock::now() - start).count();
    }
  }

protected:
  virtual void run(const PackedLaunch &launch) = 0;

  HeddleDevice &device;
  void *const entry;
};

class SimulatedModule final : public HostModule {
public:
  using HostModule::HostModule;

  int64_t residentBlocks() const final {
    return sim::residentBlocks(image.table());
  }

private:
  void run(const PackedLaunch &launch) final {
    int64_t gate = 0;
    setGate(image, launch.words, &gate);
    sim::Result result =
        sim::run(image.table(), entry, launch.words, launch.seed);
    if (result.error)
      fail(HeddleSimulationFailed, *result.error);
    if (!launch.listener.count)
      return;
    for (const sim::LineCounters &line : result.counters) {
      HeddleLineCounts counts = {line.file.c_str(), line.line,
                                 line.instructions, line.bankConflicts,
                                 line.sectors};
      launch.listener.count(launch.listener.context, &counts);
    }
  }
};

class CpuModule final : public HostModule {
public:
  using HostModule::HostModule;

  int64_t residentBlocks() const final { return maxResidentBlocks; }

private:
  using Entry = void(const uint64_t *, int64_t, int64_t, int64_t, void *);

  /// About what it costs to wake the pool and wait for it.
  static constexpr std::chrono::microseconds wakeTime{40};

  void run(const PackedLaunch &launch) final {
    Gate gate;
    std::span words = launch.words;
    setGate(image, words, &gate);
    const auto *grid = reinterpret_cast<int64_t *>(words.last<3>().data());
    auto runBlock = [&](size_t block, void *scratch) {
      auto i = int64_t(block);
      reinterpret_cast<Entry *>(entry)(words.data(), i % grid[0],
                                       i / grid[0] % grid[1],
                                       i / grid[0] / grid[1], scratch);
    };
    if (image->syncs_grid)
      runResident(blocksOf(words), image->scratch_bytes, gate, runBlock);
    else
      runOnPool(blocksOf(words), runBlock);
  }

  template <typename RunBlock>
  void runOnPool(size_t total, RunBlock runBlock) {
    std::atomic<bool> starved = false, foundLongBlock = false;
    Clock::time_point start = Clock::now();
    StopPoll stop(start);
    auto runBlocks = [&](size_t first, size_t count) {
      void *scratch = threadScratch(image->scratch_bytes);
      if (!scratch) {
        starved = true;
        return;
      }
      Clock::time_point begin = Clock::now();
      for (size_t i = 1; i <= count; ++i) {
        if (stop.isStopped())
          return;
        runBlock(first + i - 1, scratch);
        if (i % StopPoll::blocksPerPoll == 0)
          stop.poll(Clock::now());
      }
      Clock::time_point end = Clock::now();
      stop.poll(end);
      if (end - begin > wakeTime * int64_t(count))
        foundLongBlock = true;
    };

    // A kernel whose blocks were brief last time starts on this thread, and
    // wakes the pool only if it turns out to have enough work.
    size_t done = 0;
    if (hasBriefBlocks.load(std::memory_order_relaxed))
      while (done < total && Clock::now() - start < wakeTime)
        runBlocks(done++, 1);
    if (done < total)
      parallelFor(total - done, [&](size_t first, size_t count) {
        runBlocks(done + first, count);
      });
    hasBriefBlocks.store(!foundLongBlock, std::memory_order_relaxed);
    if (stop.isStopped())
      fail(HeddleStopped, "the launch was stopped");
    if (starved)
      throw std::bad_alloc();
  }

  std::atomic<bool> hasBriefBlocks = false;
};

class HostDevice final : public HeddleDevice {
public:
  const char *target() const final { return "cpu"; }
  bool runs(std::string_view name) const final { return runsOnHost(name); }
  const char *model() const final { return processor.c_str(); }

  void *allocate(size_t size) final { return allocateOnHost(size).release(); }
  void free(void *memory) final { std::free(memory); }
  void copy(void *to, const void *from, size_t size, HeddleStream) final {
    std::memmove(to, from, size);
  }

  void *map(void *memory, size_t) final { return memory; }

  HeddleStream createStream() final { return nullptr; }
  void destroyStream(HeddleStream) final {}
  void wait(HeddleStream, HeddleStream) final {}
  void finish(HeddleStream) final {}
  bool isCapturing(HeddleStream) final { return false; }
  void synchronize(HeddleListener) final {}

  std::unique_ptr<HeddleModule> load(KernelImage image, void *entry) final {
    if (!runs(image->target))
      fail(HeddleInvalid, "the host cannot run code for ", image->target);
    if (!entry)
      fail(HeddleInvalid, "an image for ", image->target,
           " needs the entry point that heddleLinkImage gives");
    if (image->target != target())
      return std::make_unique<SimulatedModule>(*this, std::move(image), entry);
    return std::make_unique<CpuModule>(*this, std::move(image), entry);
  }

  std::unique_ptr<HeddlePlan> load(const HeddleBundle &bundle) final {
    return loadHostPlan(bundle);
  }

private:
  std::string processor = readProcessorName();
};

} // namespace

std::unique_ptr<HeddleDevice> openHostDevice(int ordinal) {
  if (ordinal != 0)
    fail(HeddleInvalid, "the host is device 0, not ", ordinal);
  return std::make_unique<HostDevice>();
}

} // namespace heddle::runtime

void heddleSetStopCheck(int (*check)()) { heddle::runtime::stopCheck = check; }
