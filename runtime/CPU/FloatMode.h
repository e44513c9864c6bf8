//===- FloatMode.h - The host's default floating-point mode ---------------===//

#ifndef HEDDLE_RUNTIME_CPU_FLOATMODE_H
#define HEDDLE_RUNTIME_CPU_FLOATMODE_H

#include <cfenv>

namespace heddle::runtime {

/// Rounds to nearest, keeps subnormals and traps on nothing while it lives,
/// whatever mode the caller or some library has left the thread in.
class DefaultFloatMode {
public:
  DefaultFloatMode() {
    fegetmode(&saved);
    fesetmode(FE_DFL_MODE);
  }
  ~DefaultFloatMode() { fesetmode(&saved); }
  DefaultFloatMode(const DefaultFloatMode &) = delete;
  DefaultFloatMode &operator=(const DefaultFloatMode &) = delete;

private:
  femode_t saved;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_CPU_FLOATMODE_H
