//===- GpuModule.cpp - Launches and times a kernel on a GPU ---------------===//

#include "Arguments.h"
#include "Failure.h"
#include "GPU/GpuDevice.h"
#include "GPU/Parcel.h"
#include "StagedLaunch.h"

#include <optional>

namespace heddle::runtime {
namespace {

class GpuModule final : public HeddleModule {
public:
  /// The GPU is current.
  GpuModule(GpuDevice &device, KernelImage source)
      : HeddleModule(std::move(source)), device(device), gpu(*device.gpu),
        loaded(std::make_unique<Loaded>(gpu.load(image))) {
    if (image->persistent || image->syncs_grid)
      resident = int64_t{loaded->code->occupancy()} * gpu.facts().processors;
    if (!resident)
      fail(HeddleDeviceFailed, "a block of ", image->name,
           " does not fit on this GPU");
    if (image->records.empty())
      return;
    loaded->log = MappedMemory(gpu, Log::size * sizeof(uint64_t));
    device.logs.add(image, log());
  }

  ~GpuModule() final {
    device.logs.remove(image);
    device.retire(std::move(loaded));
  }

  void launch(const HeddleLaunch &launch) final {
    checkResident(*this, blocksOf(launch));
    GpuScope scope = device.enter();
    // Waiting would end a capture, so what is logged keeps until after it.
    if (device.logs.haveEntries() && !isCapturing(gpu, launch.stream))
      device.logs.drain(gpu, launch.listener);
    if (!launch.onHost)
      return enqueue(launch);

    StagedLaunch staged(device, image, launch, StagedLaunch::Copy::All);
    enqueue(staged.get());
    staged.copyBack();
    device.logs.drain(gpu, launch.listener);
  }

  void launch(const PackedLaunch &launch) final {
    if (image->syncs_grid)
      gpu.check(gpu.clear(launch.gate, sizeof(int64_t), launch.stream),
                "clear the gate");
    enqueue(launch.words, launch.gate, launch.stream);
  }

  int64_t residentBlocks() const final { return resident; }

  void time(const HeddleLaunch &launch, std::span<double> seconds) final {
    checkResident(*this, blocksOf(launch));
    GpuScope scope = device.enter();
    HeddleStream stream = launch.stream;
    if (isCapturing(gpu, stream))
      fail(HeddleInvalid, "cannot time ", image->name, " while a ",
           gpu.facts().platform, " graph is captured");
    device.logs.drain(gpu, launch.listener);

    using enum StagedLaunch::Copy;
    StagedLaunch copies(device, image, launch, launch.onHost ? All : Written);
    size_t size = 2 * gpu.facts().cacheBytes;
    Handle filler = makeMemory(gpu, size);
    Handle start = makeEvent(gpu, /*timed=*/true),
           end = makeEvent(gpu, /*timed=*/true);
    for (double &each : seconds) {
      if (&each != seconds.data())
        copies.refresh();
      // This empties the cache, and keeps the GPU busy while the launch is
      // made.
      gpu.check(gpu.clear(filler.get(), size, stream), "clear the GPU's cache");
      recordEvent(gpu, start.get(), stream);
      enqueue(copies.get());
      recordEvent(gpu, end.get(), stream);
      waitForStream(gpu, stream);
      each = millisecondsBetween(gpu, start.get(), end.get()) / 1e3;
      if (hasLog())
        log().drain(image, {});
    }
  }

private:
  /// What must be released while the GPU is current.
  struct Loaded {
    explicit Loaded(std::unique_ptr<GpuCode> code) : code(std::move(code)) {}

    std::unique_ptr<GpuCode> code;
    MappedMemory log;
    KeptParcels kept;
  };

  bool hasLog() const { return !image->records.empty(); }
  Log log() const {
    return Log(static_cast<uint64_t *>(loaded->log.onHost.get()));
  }

  void enqueue(const HeddleLaunch &launch) {
    std::optional<Parcel> parcel;
    if (Parcel::isNeeded(image, launch))
      parcel.emplace(gpu, image, launch, loaded->kept);
    std::vector<uint64_t> words = packWords(image, launch);
    if (parcel)
      parcel->redirect(words);
    auto lock = hasLog() ? device.logs.hold() : std::unique_lock<std::mutex>();
    enqueue(words, parcel ? parcel->gate() : nullptr, launch.stream);
  }

  void enqueue(std::span<uint64_t> words, void *gate, HeddleStream stream) {
    setLog(image, words, loaded->log.onDevice);
    setGate(image, words, gate);
    loaded->code->launch(words, std::min(blocksOf(words), resident), stream);
  }

  GpuDevice &device;
  Gpu &gpu;
  std::unique_ptr<Loaded> loaded;
  /// The most blocks to launch. Only persistent and synced grids have a limit.
  int64_t resident = INT64_MAX;
};

} // namespace

std::unique_ptr<HeddleModule> GpuDevice::load(KernelImage image, void *) {
  if (!runs(image->target))
    fail(HeddleInvalid, image->name, " was compiled for ", image->target,
         ", and this GPU is ", gpu->facts().chip);
  GpuScope scope = enter();
  RelaxedCaptureScope relaxed(*gpu);
  return std::make_unique<GpuModule>(*this, std::move(image));
}

} // namespace heddle::runtime
