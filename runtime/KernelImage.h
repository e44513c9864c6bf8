//===- KernelImage.h - A verified copy of a compiled kernel ---------------===//

#ifndef HEDDLE_RUNTIME_KERNELIMAGE_H
#define HEDDLE_RUNTIME_KERNELIMAGE_H

#include "Image_generated.h"

#include <span>
#include <string_view>
#include <vector>

namespace heddle::runtime {

/// An image whose every index, rank and size is known to be in range.
class KernelImage {
public:
  static constexpr uint32_t version = 1;

  explicit KernelImage(std::span<const uint8_t> source);

  const image::ImageT *operator->() const { return &fields; }
  const image::Image &table() const { return *image::GetImage(bytes.data()); }

private:
  std::vector<uint8_t> bytes;
  image::ImageT fields;
};

/// Whether the host runs code for `target`, by itself or in the simulator.
inline bool runsOnHost(std::string_view target) {
  return target == "cpu" || target.starts_with("sim:");
}

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_KERNELIMAGE_H
