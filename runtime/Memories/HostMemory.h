//===- HostMemory.h - Aligned memory on the host --------------------------===//

#ifndef HEDDLE_RUNTIME_MEMORIES_HOSTMEMORY_H
#define HEDDLE_RUNTIME_MEMORIES_HOSTMEMORY_H

#include "Device.h"
#include "Failure.h"

#include <algorithm>
#include <cstdlib>

namespace heddle::runtime {

constexpr uint64_t alignUp(uint64_t offset) {
  return (offset + HeddleDevice::alignment - 1) / HeddleDevice::alignment *
         HeddleDevice::alignment;
}

struct FreeOnHost {
  void operator()(void *memory) const { std::free(memory); }
};

/// Bytes that start on HeddleDevice::alignment.
using HostMemory = std::unique_ptr<uint8_t, FreeOnHost>;

/// Null if the host lacks them.
inline HostMemory tryAllocateOnHost(size_t size) {
  void *memory = nullptr;
  if (posix_memalign(&memory, HeddleDevice::alignment,
                     std::max<size_t>(size, 1)))
    return nullptr;
  return HostMemory(static_cast<uint8_t *>(memory));
}

inline HostMemory allocateOnHost(size_t size) {
  HostMemory memory = tryAllocateOnHost(size);
  if (!memory)
    fail(HeddleDeviceFailed, "the host cannot allocate ", size, " bytes");
  return memory;
}

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_MEMORIES_HOSTMEMORY_H
