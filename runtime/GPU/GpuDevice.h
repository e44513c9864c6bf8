//===- GpuDevice.h - A GPU of either vendor -------------------------------===//

#ifndef HEDDLE_RUNTIME_GPU_GPUDEVICE_H
#define HEDDLE_RUNTIME_GPU_GPUDEVICE_H

#include "Device.h"
#include "GPU/Handles.h"
#include "GPU/Logs.h"

#include <atomic>
#include <tuple>

namespace heddle::runtime {

class GpuDevice final : public HeddleDevice {
public:
  explicit GpuDevice(std::unique_ptr<Gpu> gpu) : gpu(std::move(gpu)) {}

  const char *target() const final;
  bool runs(std::string_view target) const final;
  const char *model() const final { return gpu->facts().model.c_str(); }

  void *allocate(size_t size) final;
  void free(void *memory) final;
  void copy(void *to, const void *from, size_t size, HeddleStream stream) final;
  void *map(void *memory, size_t size) final;

  HeddleStream createStream() final;
  void destroyStream(HeddleStream stream) final;
  void wait(HeddleStream stream, HeddleStream other) final;
  void finish(HeddleStream stream) final;
  bool isCapturing(HeddleStream stream) final;
  void synchronize(HeddleListener listener) final;

  std::unique_ptr<HeddleModule> load(KernelImage image, void *) final;
  std::unique_ptr<HeddlePlan> load(const HeddleBundle &bundle) final;

  /// Makes the GPU current. The first time takes memory on it, so one that has
  /// only been asked for its name is never entered.
  [[nodiscard]] GpuScope enter() {
    isInUse.store(true, std::memory_order_relaxed);
    return GpuScope(*gpu);
  }

  /// Destroys what the GPU may still be using, once it is idle.
  template <typename Owner>
  void retire(std::unique_ptr<Owner> owner) noexcept {
    try {
      GpuScope scope = enter();
      gpu->synchronize();
      owner.reset();
    } catch (const std::exception &) {
      // The driver has shut down, and taken its handles with it.
      std::ignore = owner.release();
    }
  }

  const std::unique_ptr<Gpu> gpu;
  Logs logs;

private:
  std::atomic<bool> isInUse = false;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_GPU_GPUDEVICE_H
