//===- Ferries.h - Copies between a GPU, the host and files ---------------===//

#ifndef HEDDLE_RUNTIME_GPU_FERRIES_H
#define HEDDLE_RUNTIME_GPU_FERRIES_H

#include "GPU/Handles.h"
#include "Memories/Disk.h"

namespace heddle::runtime {

/// A stream, and the pinned buffer through which all its copies go. The GPU
/// must be current, and one thread at a time may use it.
class Ferry {
public:
  explicit Ferry(Gpu &gpu);

  /// These wait for their copies. A file is used only if `mayUseDisk`, on the
  /// disk's lane.
  void upload(std::span<const uint8_t> from, uint8_t *to, bool mayUseDisk);
  void download(const uint8_t *from, std::span<uint8_t> to, bool mayUseDisk);

  const Handle stream;

private:
  /// The host fills or empties one half while the GPU has the other.
  static constexpr size_t half = FileMover::stagingBytes / 2 / 4096 * 4096;

  std::span<uint8_t> staging() const;
  uint8_t *halfAt(size_t offset) const;
  void copy(void *to, const void *from, size_t size) const;

  Gpu &gpu;
  const MappedMemory pinned;
};

/// A GPU's three, which all its plans share. They are all that it pins for
/// transfers, whatever their sizes.
struct Ferries {
  static std::shared_ptr<Ferries> get(Gpu &gpu);
  explicit Ferries(Gpu &gpu) : up(gpu), down(gpu), disk(gpu) {}

  Ferry up, down, disk;
  Lane upLane, downLane;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_GPU_FERRIES_H
