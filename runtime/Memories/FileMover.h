//===- FileMover.h - Streams a file's bytes through a small buffer --------===//

#ifndef HEDDLE_RUNTIME_MEMORIES_FILEMOVER_H
#define HEDDLE_RUNTIME_MEMORIES_FILEMOVER_H

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

namespace heddle::runtime {

/// Bytes of a file, all of whose blocks exist.
struct FileRange {
  int descriptor;
  uint64_t offset, size;
  /// For errors.
  std::string_view directory;
};

/// Keeps several chunks in flight with Linux's asynchronous I/O, which unlike
/// io_uring is allowed in most containers. One thread at a time may use it.
class FileMover {
public:
  /// Direct I/O moves whole blocks, between addresses that are multiples of
  /// one.
  static constexpr size_t block = 4096;
  static constexpr size_t chunk = 2 << 20, depth = 4;
  static constexpr size_t stagingBytes = depth * chunk + block;

  /// Takes or gives the bytes at an offset in the range.
  using Visit = std::function<void(size_t, std::span<uint8_t>)>;

  void read(const FileRange &range, std::span<uint8_t> staging,
            const Visit &take);
  void write(const FileRange &range, std::span<uint8_t> staging,
             const Visit &give);

private:
  class Ring;

  /// The kernel's queue, which lasts as long as the process; 0 without one.
  unsigned long context = 0;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_MEMORIES_FILEMOVER_H
