//===- Transport.h - What moves bytes between ranks -----------------------===//

#ifndef HEDDLE_RUNTIME_RANKS_TRANSPORT_H
#define HEDDLE_RUNTIME_RANKS_TRANSPORT_H

#include "heddle-c/Ranks.h"

#include <map>
#include <memory>
#include <span>
#include <string>
#include <sys/types.h>

namespace heddle::runtime {

/// HeddleTransport says what the first two methods do.
class Transport {
public:
  /// Channels count from 0 up to this.
  static constexpr int channels = 512;

  virtual ~Transport() = default;

  virtual HeddleOutcome exchange(int channel,
                                 std::span<const HeddlePacket> packets,
                                 double seconds) = 0;
  virtual void abort(const std::string &reason) = 0;

  /// Whether the others would wait in vain for a rank that has just ended.
  virtual bool needsFarewell() const { return false; }
  /// The last call. `isOrderly` if every rank is making it.
  virtual void close([[maybe_unused]] bool isOrderly) {}

  int rank = 0, size = 1;
  /// Of the ranks whose processes this one can see. The world fills it in.
  std::map<int, pid_t> processes;
};

/// As heddleWorldOpenMpi.
std::unique_ptr<Transport> openMpi(double timeout);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_RANKS_TRANSPORT_H
