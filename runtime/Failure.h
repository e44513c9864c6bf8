//===- Failure.h - The runtime's exception --------------------------------===//

#ifndef HEDDLE_RUNTIME_FAILURE_H
#define HEDDLE_RUNTIME_FAILURE_H

#include "heddle-c/Runtime.h"

#include <sstream>
#include <stdexcept>

namespace heddle::runtime {

/// The C API turns this into a status and heddleLastError's text.
struct Failure : std::runtime_error {
  Failure(HeddleStatus status, const std::string &message)
      : std::runtime_error(message), status(status) {}
  HeddleStatus status;
};

template <typename... Parts>
std::string join(const Parts &...parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <typename... Parts>
[[noreturn, gnu::cold]] void fail(HeddleStatus status, const Parts &...parts) {
  throw Failure(status, join(parts...));
}

/// Sets heddleLastError's text, and returns `status`.
HeddleStatus remember(HeddleStatus status, const char *message) noexcept;

/// Runs the body of a function of the C API.
template <typename Body>
HeddleStatus guarded(Body body) noexcept {
  try {
    body();
    return HeddleSuccess;
  } catch (const Failure &failure) {
    return remember(failure.status, failure.what());
  } catch (const std::bad_alloc &) {
    return remember(HeddleDeviceFailed, "the host is out of memory");
  } catch (const std::exception &error) {
    return remember(HeddleDeviceFailed, error.what());
  }
}

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_FAILURE_H
