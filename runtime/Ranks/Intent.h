//===- Intent.h - What a rank comes to a meeting for ----------------------===//

#ifndef HEDDLE_RUNTIME_RANKS_INTENT_H
#define HEDDLE_RUNTIME_RANKS_INTENT_H

#include <cstdint>
#include <span>
#include <string>

namespace heddle::runtime {

/// Claims that must be the same on all ranks. They exchange its hash, and the
/// claims themselves only to explain a difference.
class Intent {
public:
  /// `action` follows "rank 0", as "runs f" does.
  explicit Intent(std::string_view action);
  static Intent refusal(std::string_view reason);
  static Intent farewell();

  /// Such as "argument 'x' of f" and "has float32[4, 8]".
  void add(std::string_view subject, std::string_view claim);

  const std::string &text() const { return claims; }
  uint64_t hash() const { return sum; }

  /// Fails with the first difference between the ranks' texts.
  [[noreturn]] static void explain(std::span<const std::string_view> texts);

  const std::string action;

private:
  Intent(std::string_view subject, std::string_view claim);

  /// Subjects and claims by turns, each ended by a null character.
  std::string claims;
  uint64_t sum = 0;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_RANKS_INTENT_H
