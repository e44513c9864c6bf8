//===- Disk.cpp - Memory that lives in a directory ------------------------===//

#include "Memories/Disk.h"

#include "Failure.h"
#include "heddle-c/Disk.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

namespace heddle::runtime {

/// It has no name, so that no run finds another's, and none leaves any behind.
class Disk::File {
public:
  explicit File(const std::string &directory) : directory(directory) {
    std::error_code error;
    std::filesystem::create_directories(directory, error);
    std::string path = directory + "/.heddle-XXXXXX";
    descriptor = error ? -1 : mkostemp(path.data(), O_CLOEXEC);
    if (descriptor < 0)
      fail(HeddleBadFile, "cannot keep values in the directory ", directory,
           ": ", error ? error.message() : std::strerror(errno));
    unlink(path.c_str());
    // A file system without direct I/O refuses this, and uses the page cache.
    fcntl(descriptor, F_SETFL, O_DIRECT);
  }
  ~File() { close(descriptor); }
  File(const File &) = delete;
  File &operator=(const File &) = delete;

  /// A full disk shows here, and not when a step has half changed a value.
  uint64_t reserve(uint64_t size) {
    // Trying in vain would fill the disk for a moment, and fail others' writes.
    if (struct statvfs room; !fstatvfs(descriptor, &room) && room.f_blocks &&
                             size / room.f_frsize > room.f_bfree)
      refuse(size, ENOSPC);
    auto gap = std::ranges::find_if(
        gaps, [&](const auto &each) { return each.second >= size; });
    uint64_t offset = gap == gaps.end() ? end : gap->first;
    int failed = 0;
    do
      failed = fallocate(descriptor, 0, off_t(offset), off_t(size));
    while (failed && errno == EINTR);
    if (failed && errno == EOPNOTSUPP)
      failed = ftruncate(descriptor, off_t(std::max(end, offset + size)));
    if (failed) {
      int error = errno;
      punch(offset, size);
      refuse(size, error);
    }
    if (gap != gaps.end()) {
      if (gap->second > size)
        gaps[offset + size] = gap->second - size;
      gaps.erase(gap);
    }
    end = std::max(end, offset + size);
    return offset;
  }

  /// Space that cannot be zeroed is not used again.
  void release(uint64_t offset, uint64_t size) {
    if (!punch(offset, size))
      return;
    if (auto next = gaps.extract(offset + size))
      size += next.mapped();
    auto before = gaps.lower_bound(offset);
    if (before != gaps.begin() && (--before)->first + before->second == offset)
      before->second += size;
    else
      gaps[offset] = size;
  }

  [[noreturn]] void refuse(uint64_t size, int error) const {
    fail(HeddleBadFile, "cannot reserve ", size, " bytes in the directory ",
         directory, ": ", std::strerror(error));
  }

  const std::string directory;
  int descriptor;

private:
  bool punch(uint64_t offset, uint64_t size) const {
    return !fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                      off_t(offset), off_t(size));
  }

  uint64_t end = 0;
  /// The sizes of the unused ranges before `end`, by their offsets.
  std::map<uint64_t, uint64_t> gaps;
};

Disk &Disk::get() {
  static std::atomic<Disk *> disk = [] {
    pthread_atfork(nullptr, nullptr, [] { disk = new Disk; });
    return new Disk;
  }();
  return *disk;
}

void *Disk::allocate(const std::string &directory, size_t wanted) {
  std::scoped_lock lock(mutex);
  // A relative path may lead elsewhere by now.
  std::error_code ignored;
  std::weak_ptr<File> &known =
      files[std::filesystem::absolute(directory, ignored)];
  std::shared_ptr<File> file = known.lock();
  if (!file)
    known = file = std::make_shared<File>(directory);
  if (wanted > uint64_t(1) << 56)
    file->refuse(wanted, EFBIG);
  auto page = std::max<uint64_t>(sysconf(_SC_PAGESIZE), FileMover::block);
  uint64_t size = (std::max<uint64_t>(wanted, 1) + page - 1) / page * page;
  uint64_t offset = file->reserve(size);
  void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                      file->descriptor, off_t(offset));
  if (memory == MAP_FAILED) {
    int error = errno;
    file->release(offset, size);
    file->refuse(size, error);
  }
  allocations[static_cast<uint8_t *>(memory)] = {file, offset, size};
  return memory;
}

void Disk::free(void *memory) {
  std::scoped_lock lock(mutex);
  if (auto found = allocations.extract(static_cast<uint8_t *>(memory))) {
    auto &[file, offset, size] = found.mapped();
    munmap(memory, size);
    file->release(offset, size);
  }
}

std::optional<FileRange> Disk::find(std::span<const uint8_t> bytes) const {
  std::scoped_lock lock(mutex);
  auto found = allocations.upper_bound(bytes.data());
  if (found == allocations.begin())
    return std::nullopt;
  const auto &[start, allocation] = *--found;
  uint64_t skipped = uintptr_t(bytes.data()) - uintptr_t(start);
  if (bytes.empty() || skipped + bytes.size() > allocation.size)
    return std::nullopt;
  return FileRange{allocation.file->descriptor, allocation.offset + skipped,
                   bytes.size(), allocation.file->directory};
}

void Disk::copy(std::span<const uint8_t> from, std::span<uint8_t> to) {
  auto store = [&](size_t offset, std::span<const uint8_t> bytes) {
    std::optional<FileRange> range = find(to.subspan(offset, bytes.size()));
    if (!range)
      return void(std::ranges::copy(bytes, to.data() + offset));
    writeStaging.resize(FileMover::stagingBytes);
    secondMover.write(
        *range, writeStaging, [&](size_t at, std::span<uint8_t> staged) {
          std::memcpy(staged.data(), bytes.data() + at, staged.size());
        });
  };
  std::optional<FileRange> range = find(from);
  if (!range)
    return store(0, from);
  readStaging.resize(FileMover::stagingBytes);
  mover.read(*range, readStaging, store);
}

} // namespace heddle::runtime

using namespace heddle::runtime;

HeddleStatus heddleDiskAllocate(const char *directory, size_t size,
                                void **memory) {
  return guarded([&] { *memory = Disk::get().allocate(directory, size); });
}

void heddleDiskFree(void *memory) {
  guarded([&] { Disk::get().free(memory); });
}

HeddleStatus heddleDiskCopy(void *to, const void *from, size_t size) {
  return guarded([&] {
    Disk &disk = Disk::get();
    disk.lane.run([&] {
      disk.copy({static_cast<const uint8_t *>(from), size},
                {static_cast<uint8_t *>(to), size});
    });
  });
}
