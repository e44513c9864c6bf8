//===- Ferries.cpp - Copies between a GPU, the host and files -------------===//

#include "GPU/Ferries.h"

#include <algorithm>
#include <cstring>

namespace heddle::runtime {

Ferry::Ferry(Gpu &gpu)
    : stream(makeStream(gpu)), gpu(gpu), pinned(gpu, FileMover::stagingBytes) {}

std::span<uint8_t> Ferry::staging() const {
  return {static_cast<uint8_t *>(pinned.onHost.get()), FileMover::stagingBytes};
}

uint8_t *Ferry::halfAt(size_t offset) const {
  return staging().data() + offset % (2 * half);
}

void Ferry::copy(void *to, const void *from, size_t size) const {
  gpu.check(gpu.copy(to, from, size, stream.get()), "copy GPU memory");
}

void Ferry::upload(std::span<const uint8_t> from, uint8_t *to,
                   bool mayUseDisk) {
  if (auto range = mayUseDisk ? Disk::get().find(from) : std::nullopt)
    return Disk::get().mover.read(
        *range, staging(), [&](size_t offset, std::span<uint8_t> staged) {
          copyNow(gpu, to + offset, staged.data(), staged.size(), stream.get());
        });
  for (size_t at = 0; at < from.size(); at += half) {
    size_t size = std::min(half, from.size() - at);
    std::memcpy(halfAt(at), from.data() + at, size);
    waitForStream(gpu, stream.get());
    copy(to + at, halfAt(at), size);
  }
  waitForStream(gpu, stream.get());
}

void Ferry::download(const uint8_t *from, std::span<uint8_t> to,
                     bool mayUseDisk) {
  if (auto range = mayUseDisk ? Disk::get().find(to) : std::nullopt)
    return Disk::get().mover.write(
        *range, staging(), [&](size_t offset, std::span<uint8_t> staged) {
          copyNow(gpu, staged.data(), from + offset, staged.size(),
                  stream.get());
        });
  auto sizeAt = [&](size_t at) { return std::min(half, to.size() - at); };
  for (size_t at = 0; at < to.size(); at += half) {
    if (at == 0)
      copy(halfAt(0), from, sizeAt(0));
    waitForStream(gpu, stream.get());
    if (size_t next = at + half; next < to.size())
      copy(halfAt(next), from + next, sizeAt(next));
    std::memcpy(to.data() + at, halfAt(at), sizeAt(at));
  }
}

std::shared_ptr<Ferries> Ferries::get(Gpu &gpu) {
  static std::mutex mutex;
  static std::map<Gpu *, std::weak_ptr<Ferries>> shared;
  std::scoped_lock lock(mutex);
  std::shared_ptr<Ferries> ferries = shared[&gpu].lock();
  if (!ferries)
    shared[&gpu] = ferries = std::make_shared<Ferries>(gpu);
  return ferries;
}

} // namespace heddle::runtime
