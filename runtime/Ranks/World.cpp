//===- World.cpp - The ranks of one launch --------------------------------===//

#include "Ranks/World.h"

#include "CPU/ThreadPool.h"
#include "Failure.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <sched.h>
#include <sys/stat.h>

namespace heddle::runtime {

static constexpr int meetingChannel = 0;
/// About thirty years, which no clock overflows on.
static constexpr double never = 1e9;

double World::defaultTimeout() {
  const char *text = std::getenv("HEDDLE_TIMEOUT");
  if (!text || !*text)
    return 300;
  double seconds = 0;
  const char *end = text + std::strlen(text);
  if (std::from_chars(text, end, seconds).ptr != end || !(seconds > 0))
    fail(HeddleInvalid,
         "HEDDLE_TIMEOUT must be a positive number of seconds, not '", text,
         "'");
  return std::min(seconds, never);
}

double World::checkTimeout(double seconds) {
  if (!(seconds > 0))
    fail(HeddleInvalid, "a timeout must be a positive number of seconds, not ",
         seconds);
  return std::min(seconds, never);
}

World::World(std::unique_ptr<Transport> given, double timeout)
    : rank(given ? given->rank : 0), size(given ? given->size : 1),
      machines(size), transport(std::move(given)),
      limit(checkTimeout(timeout)) {
  if (size > 1)
    findNeighbours();
}

World::~World() {
  // A forked child lacks the lanes' threads, and would wait for them for ever.
  if (getpid() != process)
    std::ignore = links.release();
}

void World::findNeighbours() {
  struct Seat {
    char machine[64];
    cpu_set_t cores;
    ino_t processSpace;
    pid_t process;
  } own = {};
  if (struct stat space; !stat("/proc/self/ns/pid", &space))
    own.processSpace = space.st_ino;
  own.process = process;
  // Containers on one machine have their own names, and share its cores.
  std::ifstream("/proc/sys/kernel/random/boot_id")
      .read(own.machine, sizeof own.machine - 1);
  if (!own.machine[0])
    gethostname(own.machine, sizeof own.machine - 1);
  sched_getaffinity(0, sizeof own.cores, &own.cores);
  Gathered all =
      gather(Intent("starts"), {reinterpret_cast<char *>(&own), sizeof own});

  std::map<std::string, int> firsts;
  std::vector<int> users(CPU_SETSIZE);
  for (int other = 0; other < size; ++other) {
    Seat seat = {};
    all.ranks[other].copy(reinterpret_cast<char *>(&seat), sizeof seat);
    machines[other] = firsts.try_emplace(seat.machine, other).first->second;
    if (std::strcmp(seat.machine, own.machine) != 0)
      continue;
    localRank += other < rank;
    if (own.processSpace && seat.processSpace == own.processSpace)
      transport->processes[other] = seat.process;
    for (int core = 0; core < CPU_SETSIZE; ++core)
      users[core] += CPU_ISSET(core, &seat.cores);
  }
  double share = 0;
  for (int core = 0; core < CPU_SETSIZE; ++core)
    share += CPU_ISSET(core, &own.cores) ? 1.0 / users[core] : 0;
  if (share > 0)
    shareCores(std::max<size_t>(size_t(share + 1e-6), 1));
}

std::unique_lock<std::recursive_mutex> World::takeTurn() {
  if (size > 1 && getpid() != process)
    fail(HeddleInvalid, "a process that was forked from rank ", rank,
         " is no rank itself");
  return std::unique_lock(turn);
}

std::optional<std::string> World::findFailure() const {
  std::scoped_lock lock(failureMutex);
  return failure;
}

std::string World::abort(const std::string &reason) noexcept {
  std::scoped_lock lock(failureMutex);
  if (size == 1 || getpid() != process)
    return reason;
  if (!failure)
    transport->abort(failure.emplace(reason));
  return *failure;
}

void World::abortFor(std::string_view cause) noexcept {
  abort(join("rank ", rank, " failed: ", cause));
}

void World::giveUp(std::string_view whom, std::string_view doing) {
  fail(HeddleRanksFailed,
       abort(join("rank ", rank, " waited ", timeout(), " s for ", whom, " in ",
                  doing, "; HEDDLE_TIMEOUT sets this limit")));
}

void World::exchange(int channel, std::span<const HeddlePacket> packets,
                     std::string_view doing) {
  exchange(channel, packets, doing, limit);
}

void World::exchange(int channel, std::span<const HeddlePacket> packets,
                     std::string_view doing, double seconds) {
  if (std::optional<std::string> reason = findFailure())
    fail(HeddleRanksFailed, *reason);
  if (size == 1)
    return;
  auto [kind, peer, text] = transport->exchange(channel, packets, seconds);
  std::string detail = kind && text ? text : "";
  switch (kind) {
  case HeddleOutcomeDone:
    return;
  case HeddleOutcomeLate:
    giveUp(join("rank ", peer), doing);
  case HeddleOutcomeLost:
    detail = join("rank ", peer, " has ended or was killed: rank ", rank,
                  " lost its connection in ", doing, " (", detail, ")");
    break;
  case HeddleOutcomeAborted:
    break;
  }
  fail(HeddleRanksFailed, abort(detail));
}

/// Bruck's all-gather. Up to `radix` ranks take one round, in which each waits
/// for each, so a timeout names the one that is missing.
std::vector<World::Header>
World::gatherHeaders(const Intent &intent, size_t dataBytes, double seconds) {
  constexpr int64_t radix = 32;
  std::vector<Header> all(size);
  all[0] = {intent.hash(), intent.text().size(), dataBytes};
  std::string doing = "the meeting where it " + intent.action;
  std::vector<HeddlePacket> packets;
  for (int64_t known = 1; known < size; known *= radix) {
    packets.clear();
    int64_t end = std::min<int64_t>(known * radix, size);
    for (bool isSent : {false, true})
      for (int64_t at = known; at < end; at += known)
        packets.push_back(
            {&all[isSent ? 0 : at], std::min(known, size - at) * sizeof(Header),
             int((rank + (isSent ? size - at : at)) % size), isSent});
    exchange(meetingChannel, packets, doing, seconds);
  }
  std::ranges::rotate(all, all.end() - rank);
  return all;
}

Gathered World::gatherBytes(std::string_view bytes,
                            std::span<const Header> headers,
                            uint64_t Header::*sizeOf) {
  size_t total = 0;
  for (const Header &header : headers)
    total += header.*sizeOf;
  Gathered all;
  all.memory.reset(static_cast<char *>(std::malloc(total + 1)));
  if (!all.memory)
    fail(HeddleRanksFailed,
         abort(join("rank ", rank, " has no memory for ", total, " bytes")));

  std::vector<HeddlePacket> packets;
  char *next = all.memory.get();
  for (int peer = 0; peer < size; ++peer) {
    size_t count = headers[peer].*sizeOf;
    if (peer == rank)
      bytes.copy(next, count);
    else if (count)
      packets.push_back({next, count, peer, false});
    all.ranks.emplace_back(next, count);
    next += count;
  }
  for (int at = 1; at < size && !bytes.empty(); ++at)
    packets.push_back({const_cast<char *>(all.ranks[rank].data()), bytes.size(),
                       (rank + at) % size, true});
  if (!packets.empty())
    exchange(meetingChannel, packets, "a gather");
  return all;
}

std::vector<World::Header> World::agree(const Intent &intent, size_t dataBytes,
                                        double seconds) {
  std::vector<Header> all = gatherHeaders(intent, dataBytes, seconds);
  if (std::ranges::count(all, intent.hash(), &Header::hash) != size)
    Intent::explain(gatherBytes(intent.text(), all, &Header::textBytes).ranks);
  return all;
}

void World::meet(const Intent &intent) {
  auto held = takeTurn();
  agree(intent, 0, limit);
}

Gathered World::gather(const Intent &intent, std::string_view bytes) {
  auto held = takeTurn();
  return gatherBytes(bytes, agree(intent, bytes.size(), limit),
                     &Header::dataBytes);
}

void World::refuse(std::string_view reason) noexcept {
  try {
    meet(Intent::refusal(reason));
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
    // The caller has an error of its own.
  }
}

World::Link &World::link(int channel, int sender, int receiver) {
  return (*links)[{channel, sender, receiver}];
}

/// One rank may go on alone for as long as it likes, so there is no timeout.
bool World::sayFarewell() {
  while (!findFailure())
    try {
      agree(Intent::farewell(), 0, never);
      return true;
    } catch (const Failure &) { // NOLINT(bugprone-empty-catch)
      // Those that came for something else have been told.
    }
  return false;
}

void World::leave() noexcept {
  if (!transport || getpid() != process || hasLeft.exchange(true))
    return;
  std::unique_lock held(turn, std::try_to_lock);
  if (!held) {
    abortFor("it ended while one of its threads was in a run");
    held.lock();
  }
  transport->close(transport->needsFarewell() ? sayFarewell() : !findFailure());
  links->clear();
  std::scoped_lock lock(failureMutex);
  if (!failure && size > 1)
    failure = join("rank ", rank, " has left the world of ranks");
}

} // namespace heddle::runtime
