//===- Disk.h - Memory that lives in a directory --------------------------===//

#ifndef HEDDLE_RUNTIME_MEMORIES_DISK_H
#define HEDDLE_RUNTIME_MEMORIES_DISK_H

#include "Lane.h"
#include "Memories/FileMover.h"

#include <map>
#include <optional>

namespace heddle::runtime {

/// The process's space in all directories. Each has one file, however many
/// values it holds.
class Disk {
public:
  /// A forked child gets its own, to which its parent's space is plain memory.
  static Disk &get();

  /// As heddleDiskAllocate and heddleDiskFree.
  void *allocate(const std::string &directory, size_t size);
  void free(void *memory);

  /// Nothing unless all these bytes lie in one allocation.
  std::optional<FileRange> find(std::span<const uint8_t> bytes) const;

  /// As heddleDiskCopy, for a job of the lane.
  void copy(std::span<const uint8_t> from, std::span<uint8_t> to);

  /// All file I/O takes turns here, since two writes may share a block.
  Lane lane;
  FileMover mover;

private:
  class File;

  struct Allocation {
    std::shared_ptr<File> file;
    uint64_t offset, size;
  };

  mutable std::mutex mutex;
  std::map<std::string, std::weak_ptr<File>> files;
  /// By their addresses.
  std::map<const uint8_t *, Allocation> allocations;

  /// For `copy`, whose two sides may both be files.
  std::vector<uint8_t> readStaging, writeStaging;
  FileMover secondMover;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_MEMORIES_DISK_H
