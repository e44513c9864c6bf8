//===- BundleFile.h - The parts of a bundle, and its checksum -------------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_BUNDLEFILE_H
#define HEDDLE_RUNTIME_BUNDLE_BUNDLEFILE_H

#include "Memories/HostMemory.h"

#include <string_view>

namespace heddle::runtime {

template <typename... Parts>
[[noreturn]] void failDamaged(const Parts &...parts) {
  fail(HeddleBadFile, "the bundle is damaged: ", parts...);
}

inline void require(bool condition, const char *part) {
  if (!condition)
    failDamaged(part, " is invalid");
}

/// An intact bundle of this version, in memory of its own. A mapped file could
/// change after it was verified.
class BundleFile {
public:
  using Bytes = std::span<const uint8_t>;

  explicit BundleFile(Bytes source);
  explicit BundleFile(const char *path);

  /// They start on 256 bytes.
  Bytes all() const { return {memory.get(), size}; }

  Bytes plan;
  std::string notes;
  /// Where the data starts in `all()`.
  size_t dataStart = 0;
  bool holdsConstants = false;
  /// It has Format::PlacedVersion.
  bool isPlaced = false;

private:
  void split();

  HostMemory memory;
  size_t size = 0;
};

/// Writes the plan of `source` with `constants`, which are on `device`, and
/// renames it into place.
void writeBundle(const char *path, const BundleFile &source,
                 std::string_view notes,
                 std::span<const BundleFile::Bytes> constants,
                 HeddleDevice &device, HeddleStream stream);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_BUNDLE_BUNDLEFILE_H
