//===- Mpi.cpp - Open MPI, loaded at run time -----------------------------===//

#include "Failure.h"
#include "Lane.h"
#include "Ranks/Transport.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <dlfcn.h>
#include <optional>
#include <tuple>
#include <vector>

using namespace std::chrono_literals;

namespace heddle::runtime {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// In Open MPI 3, 4 and 5 each handle is a pointer.
using Handle = void *;

#define HEDDLE_MPI_FUNCTIONS(X)                                                \
  X(Cancel, Handle *)                                                          \
  X(Comm_dup, Handle, Handle *)                                                \
  X(Comm_rank, Handle, int *)                                                  \
  X(Comm_set_errhandler, Handle, Handle)                                       \
  X(Comm_size, Handle, int *)                                                  \
  X(Error_string, int, char *, int *)                                          \
  X(Finalize, void)                                                            \
  X(Finalized, int *)                                                          \
  X(Init_thread, int *, char ***, int, int *)                                  \
  X(Initialized, int *)                                                        \
  X(Irecv, void *, int, Handle, int, int, Handle, Handle *)                    \
  X(Isend, const void *, int, Handle, int, int, Handle, Handle *)              \
  X(Query_thread, int *)                                                       \
  X(Test, Handle *, int *, void *)

struct Library {
  static constexpr int anySource = -1, threadSerialized = 2;

  Library() {
    // Its plug-ins expect to find its symbols.
    void *library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
    if (!library)
      fail(HeddleDeviceFailed, "cannot load Open MPI: ", dlerror());
    auto find = [&](const char *name) {
      // A program that links MPI has its own copies of the handles.
      void *symbol = dlsym(RTLD_DEFAULT, name);
      if (!symbol)
        fail(HeddleDeviceFailed, "this Open MPI lacks ", name);
      return symbol;
    };
#define HEDDLE_LOAD(name, ...)                                                 \
  name = reinterpret_cast<decltype(name)>(find("MPI_" #name));
    HEDDLE_MPI_FUNCTIONS(HEDDLE_LOAD)
#undef HEDDLE_LOAD
    world = find("ompi_mpi_comm_world");
    byte = find("ompi_mpi_byte");
    errorsReturn = find("ompi_mpi_errors_return");
  }

#define HEDDLE_DECLARE(name, ...) int (*name)(__VA_ARGS__);
  HEDDLE_MPI_FUNCTIONS(HEDDLE_DECLARE)
#undef HEDDLE_DECLARE
  Handle world, byte, errorsReturn;
};

/// Ends the process if it lives too long. MPI's start has no timeout.
class Watchdog {
public:
  explicit Watchdog(double seconds)
      : thread([seconds, ended = ending.get_future()] {
          if (ended.wait_for(Seconds(seconds)) == std::future_status::ready)
            return;
          std::fprintf(stderr,
                       "error: waited %g s for the other ranks to start MPI; "
                       "HEDDLE_TIMEOUT sets this limit\n",
                       seconds);
          std::_Exit(1);
        }) {}
  ~Watchdog() {
    ending.set_value();
    thread.join();
  }

private:
  std::promise<void> ending;
  std::thread thread;
};

/// It makes only calls that return at once, one thread at a time. So each
/// thread's polls advance the messages of all.
class Mpi final : public Transport {
public:
  explicit Mpi(double timeout) {
    if (isFinalized())
      fail(HeddleInvalid, "MPI has been finalized, and cannot start again");
    Watchdog watchdog(timeout);
    int isInitialized = 0, level = 0;
    mpi.Initialized(&isInitialized);
    ownsMpi = !isInitialized;
    check(ownsMpi ? mpi.Init_thread(nullptr, nullptr, Library::threadSerialized,
                                    &level)
                  : mpi.Query_thread(&level));
    if (level < Library::threadSerialized)
      fail(HeddleInvalid, "MPI must be initialized with MPI_THREAD_SERIALIZED "
                          "or MPI_THREAD_MULTIPLE");
    check(mpi.Comm_dup(mpi.world, &ranks));
    check(mpi.Comm_set_errhandler(ranks, mpi.errorsReturn));
    check(mpi.Comm_rank(ranks, &rank));
    check(mpi.Comm_size(ranks, &size));
    check(mpi.Irecv(heard->data(), maxReason, mpi.byte, Library::anySource,
                    alarmTag, ranks, &alarm));
  }

  /// A program that goes on using MPI after a failure may yet receive the
  /// alarm.
  ~Mpi() final {
    if (!isClosed)
      std::ignore = heard.release();
  }

  HeddleOutcome exchange(int channel, std::span<const HeddlePacket> packets,
                         double seconds) final {
    std::unique_lock lock(mutex);
    if (isAborted())
      return {HeddleOutcomeAborted, -1, reason->c_str()};
    std::vector<Request> requests;
    HeddleOutcome outcome = post(channel, packets, requests);
    if (!outcome.kind)
      outcome = await(requests, Seconds(seconds), lock);
    for (Request &request : requests)
      if (!request.isDone)
        mpi.Cancel(&request.handle);
    return outcome;
  }

  void abort(const std::string &given) final {
    std::scoped_lock lock(mutex);
    if (isAborted())
      return;
    reason = given.substr(0, maxReason);
    std::vector<Request> requests;
    for (int peer = 0; peer < size; ++peer)
      if (Handle sent;
          peer != rank && !mpi.Isend(reason->data(), int(reason->size()),
                                     mpi.byte, peer, alarmTag, ranks, &sent))
        requests.push_back({sent, peer});
    Clock::time_point end = Clock::now() + grace;
    Backoff backoff;
    for (Request &request : requests)
      while (!mpi.Test(&request.handle, &request.isDone, nullptr) &&
             !request.isDone && Clock::now() < end)
        backoff.pause();
  }

  bool needsFarewell() const final { return true; }

  void close(bool isOrderly) final {
    if (isFinalized())
      return;
    // Once a rank ends without MPI_Finalize, mpirun ends the rest. They should
    // have reported their errors by then.
    if (!isOrderly)
      return std::this_thread::sleep_for(grace);
    mpi.Cancel(&alarm);
    for (int isDone = 0; !mpi.Test(&alarm, &isDone, nullptr) && !isDone;)
      std::this_thread::yield();
    isClosed = true;
    if (ownsMpi)
      mpi.Finalize();
  }

private:
  static constexpr int alarmTag = channels;
  static constexpr auto grace = 1s;
  static constexpr int maxReason = 2047;
  using Reason = std::array<char, maxReason + 1>;
  /// MPI counts in ints.
  static constexpr size_t maxMessage = size_t(1) << 30;

  struct Request {
    Handle handle;
    int peer, isDone = false;
  };

  const char *describe(int error) const {
    thread_local char text[1024];
    int length = 0;
    return mpi.Error_string(error, text, &length) ? "an unknown error" : text;
  }

  void check(int error) const {
    if (error)
      fail(HeddleDeviceFailed, "cannot start MPI: ", describe(error));
  }

  bool isFinalized() const {
    int answer = 0;
    mpi.Finalized(&answer);
    return answer;
  }

  /// From then on MPI is not called, so no message moves any further.
  bool isAborted() {
    if (!reason && isFinalized())
      reason = "the program has finalized MPI";
    if (int isDone = 0;
        !reason && !mpi.Test(&alarm, &isDone, nullptr) && isDone)
      reason = heard->data();
    return reason.has_value();
  }

  /// MPI tells no survivor. It leaves it to mpirun to end them.
  bool isGone(int peer) const {
    auto found = processes.find(peer);
    return found != processes.end() && kill(found->second, 0) && errno == ESRCH;
  }

  HeddleOutcome post(int channel, std::span<const HeddlePacket> packets,
                     std::vector<Request> &requests) {
    for (auto [data, bytes, peer, isSent] : packets)
      for (size_t at = 0; at < bytes; at += maxMessage) {
        char *first = static_cast<char *>(data) + at;
        int count = int(std::min(bytes - at, maxMessage));
        Handle made = nullptr;
        if (int error = isSent ? mpi.Isend(first, count, mpi.byte, peer,
                                           channel, ranks, &made)
                               : mpi.Irecv(first, count, mpi.byte, peer,
                                           channel, ranks, &made))
          return {HeddleOutcomeLost, peer, describe(error)};
        requests.push_back({made, peer});
      }
    return {};
  }

  HeddleOutcome await(std::span<Request> requests, Seconds limit,
                      std::unique_lock<std::mutex> &lock) {
    Clock::time_point start = Clock::now(), looked = start;
    Backoff backoff;
    for (Request &request : requests)
      for (;;) {
        Clock::time_point before = Clock::now();
        if (int error = mpi.Test(&request.handle, &request.isDone, nullptr))
          return {HeddleOutcomeLost, request.peer, describe(error)};
        if (request.isDone)
          break;
        if (before - start > limit)
          return {HeddleOutcomeLate, request.peer, ""};
        // A poll takes this long only if it has copied something.
        if (Clock::now() - before > 20us)
          backoff.reset();
        lock.unlock();
        backoff.pause();
        lock.lock();
        if (!reason && before - looked < 20ms)
          continue;
        looked = before;
        if (isAborted())
          return {HeddleOutcomeAborted, -1, reason->c_str()};
        if (isGone(request.peer))
          return {HeddleOutcomeLost, request.peer, "its process is gone"};
      }
    return {};
  }

  const Library mpi;
  bool ownsMpi = false;
  Handle ranks = nullptr;

  /// Guards MPI, and all that follows.
  std::mutex mutex;
  /// Receives the reason of a rank that aborts. So few bytes leave at once,
  /// without waiting for their receiver.
  Handle alarm = nullptr;
  std::unique_ptr<Reason> heard = std::make_unique<Reason>();
  bool isClosed = false;
  std::optional<std::string> reason;
};

} // namespace

std::unique_ptr<Transport> openMpi(double timeout) {
  return std::make_unique<Mpi>(timeout);
}

} // namespace heddle::runtime
