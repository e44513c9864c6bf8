//===- SpareArena.h - Arenas on the host or on disk, kept between runs ----===//

#ifndef HEDDLE_RUNTIME_MEMORIES_SPAREARENA_H
#define HEDDLE_RUNTIME_MEMORIES_SPAREARENA_H

#include <memory>
#include <mutex>
#include <string>

namespace heddle::runtime {

/// The largest arena in one memory that no run is using. New memory would cost
/// a fault for each page. All plans share it, and it goes with the last of
/// them.
class SpareArena {
  struct Memory {
    std::unique_ptr<void, void (*)(void *)> address = {nullptr, std::free};
    size_t size = 0;
  };

public:
  /// `memory` is a directory, or else "host" or "", which are both the host's.
  static std::shared_ptr<SpareArena> get(const std::string &memory);
  explicit SpareArena(std::string memory) : name(std::move(memory)) {}

  /// At least so many bytes, for as long as it lives.
  class Lease {
  public:
    Lease(SpareArena &lender, size_t size);
    ~Lease();
    Lease(const Lease &) = delete;
    Lease &operator=(const Lease &) = delete;

    uint64_t address() const { return uint64_t(memory.address.get()); }

  private:
    SpareArena &lender;
    Memory memory;
  };

private:
  Memory allocate(size_t size) const;

  const std::string name;
  std::mutex mutex;
  Memory spare;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_MEMORIES_SPAREARENA_H
