//===- FileMover.cpp - Streams a file's bytes through a small buffer ------===//

#include "Memories/FileMover.h"

#include "Failure.h"

#include <algorithm>
#include <cstring>
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utility>

namespace heddle::runtime {

/// The blocks of one range, in chunks that take turns in the staging buffer.
class FileMover::Ring {
public:
  Ring(unsigned long &context, const FileRange &range,
       std::span<uint8_t> staging)
      : context(context), range(range), first(range.offset / block * block),
        last((range.offset + range.size + block - 1) / block * block),
        memory(staging.data() + -uintptr_t(staging.data()) % block) {
    if (!context)
      syscall(SYS_io_setup, depth, &context);
  }
  /// The kernel must be done with the buffer before anyone else uses it.
  ~Ring() {
    for (const Slot &slot : slots)
      reap(slot);
  }
  Ring(const Ring &) = delete;
  Ring &operator=(const Ring &) = delete;

  size_t chunks() const { return (last - first + chunk - 1) / chunk; }

  /// Visits the part of a chunk that is in the range.
  void visit(size_t index, const Visit &body) const {
    uint64_t begin = std::max(startOf(index), range.offset);
    uint64_t end = std::min(startOf(index + 1), range.offset + range.size);
    body(begin - range.offset, {addressOf(begin), end - begin});
  }

  /// Reads the blocks of a chunk that the range covers only in part.
  void keepEdges(size_t index) const {
    if (index == 0 && first != range.offset)
      moveNow(false, first, block);
    if (index + 1 == chunks() && last != range.offset + range.size)
      moveNow(false, last - block, block);
  }

  void start(size_t index, bool writes) {
    Slot &slot = slots[index % depth] = {};
    iocb *request = &slot.request;
    request->aio_data = index % depth;
    request->aio_lio_opcode = writes ? IOCB_CMD_PWRITE : IOCB_CMD_PREAD;
    request->aio_fildes = range.descriptor;
    request->aio_buf = uintptr_t(addressOf(startOf(index)));
    request->aio_nbytes = startOf(index + 1) - startOf(index);
    request->aio_offset = int64_t(startOf(index));
    slot.isInFlight =
        context && syscall(SYS_io_submit, context, 1, &request) == 1;
  }

  /// Plain calls do what the kernel would not queue or did not finish, and so
  /// find the reason.
  void finish(size_t index) {
    Slot &slot = slots[index % depth];
    reap(slot);
    moveNow(slot.request.aio_lio_opcode == IOCB_CMD_PWRITE,
            slot.request.aio_offset + slot.moved,
            slot.request.aio_nbytes - slot.moved);
  }

private:
  struct Slot {
    iocb request;
    bool isInFlight;
    uint64_t moved;
  };

  uint64_t startOf(size_t index) const {
    return std::min(first + index * chunk, last);
  }
  uint8_t *addressOf(uint64_t offset) const {
    return memory + (offset - first) % (depth * chunk);
  }

  void reap(const Slot &wanted) noexcept {
    while (wanted.isInFlight) {
      io_event event = {};
      if (syscall(SYS_io_getevents, context, 1, 1, &event, nullptr) == 1) {
        slots[event.data].isInFlight = false;
        slots[event.data].moved = std::max<int64_t>(event.res, 0);
      } else if (errno != EINTR) {
        // This waits for all that is in flight.
        syscall(SYS_io_destroy, std::exchange(context, 0));
        for (Slot &slot : slots)
          slot.isInFlight = false;
      }
    }
  }

  void moveNow(bool writes, uint64_t offset, size_t size) const {
    while (size) {
      void *bytes = addressOf(offset);
      ssize_t moved = writes
                          ? pwrite(range.descriptor, bytes, size, off_t(offset))
                          : pread(range.descriptor, bytes, size, off_t(offset));
      if (moved < 0 && errno == EINTR)
        continue;
      if (moved <= 0)
        fail(HeddleBadFile, "cannot ", writes ? "write" : "read",
             " a value in the directory ", range.directory, ": ",
             moved ? std::strerror(errno) : "its file was cut short");
      offset += moved;
      size -= moved;
    }
  }

  unsigned long &context;
  const FileRange &range;
  const uint64_t first, last;
  uint8_t *const memory;
  Slot slots[depth] = {};
};

void FileMover::read(const FileRange &range, std::span<uint8_t> staging,
                     const Visit &take) {
  Ring ring(context, range, staging);
  for (size_t next = 0, index = 0; index < ring.chunks(); ++index) {
    for (; next < std::min(index + depth, ring.chunks()); ++next)
      ring.start(next, false);
    ring.finish(index);
    ring.visit(index, take);
  }
}

void FileMover::write(const FileRange &range, std::span<uint8_t> staging,
                      const Visit &give) {
  Ring ring(context, range, staging);
  for (size_t next = 0, index = 0; index < ring.chunks(); ++index) {
    for (; next < std::min(index + depth, ring.chunks()); ++next) {
      ring.keepEdges(next);
      ring.visit(next, give);
      ring.start(next, true);
    }
    ring.finish(index);
  }
}

} // namespace heddle::runtime
