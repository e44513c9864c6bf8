//===- Device.h - What each kind of device implements ---------------------===//

#ifndef HEDDLE_RUNTIME_DEVICE_H
#define HEDDLE_RUNTIME_DEVICE_H

#include "KernelImage.h"
#include "heddle-c/Bundle.h"

#include <memory>

namespace heddle::runtime {

/// A launch that has been checked, and has at least one block.
struct PackedLaunch {
  /// As packWords gives them. The module fills in the log and the gate.
  std::span<uint64_t> words;
  HeddleStream stream;
  /// On a GPU, memory for the gate that no other stream uses.
  void *gate;
  uint64_t seed;
  HeddleListener listener;
};

} // namespace heddle::runtime

/// An image loaded on a device.
struct HeddleModule {
  explicit HeddleModule(heddle::runtime::KernelImage image)
      : image(std::move(image)) {}
  virtual ~HeddleModule() = default;

  /// The launch has been checked, and has at least one block.
  virtual void launch(const HeddleLaunch &launch) = 0;

  /// A GPU must be current, and its logs held if the image has one.
  virtual void launch(const heddle::runtime::PackedLaunch &launch) = 0;

  /// The most blocks that can run at once, if the image syncs its grid.
  virtual int64_t residentBlocks() const = 0;

  virtual void time(const HeddleLaunch &launch, std::span<double> seconds) = 0;

  const heddle::runtime::KernelImage image;
};

/// The C API says what each method does. They fail by throwing Failure.
struct HeddleDevice {
  static constexpr size_t alignment = 256;

  virtual ~HeddleDevice() = default;

  virtual const char *target() const = 0;
  virtual bool runs(std::string_view target) const = 0;
  virtual const char *model() const = 0;

  virtual void *allocate(size_t size) = 0;
  virtual void free(void *memory) = 0;
  virtual void copy(void *to, const void *from, size_t size,
                    HeddleStream stream) = 0;

  /// Where its kernels reach these bytes of the host's, of which there are
  /// some.
  virtual void *map(void *memory, size_t size) = 0;

  virtual HeddleStream createStream() = 0;
  virtual void destroyStream(HeddleStream stream) = 0;
  virtual void wait(HeddleStream stream, HeddleStream other) = 0;
  virtual void finish(HeddleStream stream) = 0;
  virtual bool isCapturing(HeddleStream stream) = 0;
  virtual void synchronize(HeddleListener listener) = 0;

  virtual std::unique_ptr<HeddleModule> load(heddle::runtime::KernelImage image,
                                             void *entry) = 0;
  /// It runs the bundle's target.
  virtual std::unique_ptr<HeddlePlan> load(const HeddleBundle &bundle) = 0;
};

namespace heddle::runtime {

std::unique_ptr<HeddleDevice> openHostDevice(int ordinal);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_DEVICE_H
