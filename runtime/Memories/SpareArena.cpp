//===- SpareArena.cpp - Arenas on the host or on disk, kept between runs --===//

#include "Memories/SpareArena.h"

#include "Memories/Disk.h"
#include "Memories/HostMemory.h"
#include "heddle-c/Disk.h"

#include <utility>

namespace heddle::runtime {

std::shared_ptr<SpareArena> SpareArena::get(const std::string &memory) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<SpareArena>> shared;
  std::scoped_lock lock(mutex);
  std::shared_ptr<SpareArena> spare = shared[memory].lock();
  if (!spare)
    shared[memory] = spare = std::make_shared<SpareArena>(memory);
  return spare;
}

SpareArena::Memory SpareArena::allocate(size_t size) const {
  if (!name.empty() && name != "host")
    return {{Disk::get().allocate(name, size), heddleDiskFree}, size};
  return {{allocateOnHost(size).release(), std::free}, size};
}

SpareArena::Lease::Lease(SpareArena &lender, size_t size) : lender(lender) {
  std::unique_lock lock(lender.mutex);
  memory = std::exchange(lender.spare, {});
  lock.unlock();
  // A forked child must not share its parent's file.
  bool isInherited =
      memory.address.get_deleter() == heddleDiskFree &&
      !Disk::get().find({static_cast<uint8_t *>(memory.address.get()), 1});
  if (memory.size < size || isInherited) {
    memory = {};
    memory = lender.allocate(size);
  }
}

SpareArena::Lease::~Lease() {
  std::scoped_lock lock(lender.mutex);
  if (memory.size > lender.spare.size)
    std::swap(memory, lender.spare);
}

} // namespace heddle::runtime
