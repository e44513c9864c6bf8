//===- World.h - The ranks of one launch ----------------------------------===//

#ifndef HEDDLE_RUNTIME_RANKS_WORLD_H
#define HEDDLE_RUNTIME_RANKS_WORLD_H

#include "Lane.h"
#include "Ranks/Intent.h"
#include "Ranks/Transport.h"

#include <atomic>
#include <map>
#include <optional>
#include <unistd.h>
#include <vector>

namespace heddle::runtime {

/// All ranks' bytes, end to end.
struct Gathered {
  std::unique_ptr<char, void (*)(void *)> memory = {nullptr, std::free};
  std::vector<std::string_view> ranks;
};

/// The C API says how it behaves.
class World {
public:
  /// A world of one rank needs no transport.
  World() : World(nullptr, 1) {}
  World(std::unique_ptr<Transport> transport, double timeout);
  ~World();

  static double defaultTimeout();
  /// Fails unless it is positive. Gives no more than a clock can count.
  static double checkTimeout(double seconds);
  void setTimeout(double seconds) { limit = checkTimeout(seconds); }
  double timeout() const { return limit; }

  /// A thread holds this from a meeting to the end of the run that follows.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> takeTurn();

  /// Returns if all ranks came with this intent.
  void meet(const Intent &intent);
  Gathered gather(const Intent &intent, std::string_view bytes);
  void refuse(std::string_view reason) noexcept;

  /// `doing` completes "in ...", for an error.
  void exchange(int channel, std::span<const HeddlePacket> packets,
                std::string_view doing);

  /// The first reason is kept, and returned. It should name this rank.
  std::string abort(const std::string &reason) noexcept;
  /// Aborts, because of what has happened on this rank.
  void abortFor(std::string_view cause) noexcept;
  /// Aborts and fails, because `whom` did not answer in time.
  [[noreturn]] void giveUp(std::string_view whom, std::string_view doing);
  void leave() noexcept;

  /// Collectives that share one run in order, and others side by side.
  struct Link {
    /// Memory that its jobs reuse.
    std::vector<uint8_t> received, packed;
    Lane lane;
  };
  /// The caller has the turn.
  Link &link(int channel, int sender, int receiver);

  const int rank, size;
  /// For each rank, the first that is on its machine.
  std::vector<int> machines;
  int localRank = 0;

private:
  /// All that the ranks exchange when they agree.
  struct Header {
    uint64_t hash, textBytes, dataBytes;
  };

  void exchange(int channel, std::span<const HeddlePacket> packets,
                std::string_view doing, double seconds);
  std::vector<Header> gatherHeaders(const Intent &intent, size_t dataBytes,
                                    double seconds);
  Gathered gatherBytes(std::string_view bytes, std::span<const Header> headers,
                       uint64_t Header::*sizeOf);
  std::vector<Header> agree(const Intent &intent, size_t dataBytes,
                            double seconds);
  void findNeighbours();
  bool sayFarewell();
  std::optional<std::string> findFailure() const;

  const std::unique_ptr<Transport> transport;
  const pid_t process = getpid();
  std::atomic<double> limit;
  std::atomic<bool> hasLeft = false;
  std::recursive_mutex turn;
  mutable std::mutex failureMutex;
  std::optional<std::string> failure;
  using Links = std::map<std::tuple<int, int, int>, Link>;
  std::unique_ptr<Links> links = std::make_unique<Links>();
};

} // namespace heddle::runtime

struct HeddleWorld {
  /// Plans share it, and fail once it is left.
  std::shared_ptr<heddle::runtime::World> world;
};

#endif // HEDDLE_RUNTIME_RANKS_WORLD_H
