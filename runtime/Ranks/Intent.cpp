//===- Intent.cpp - What a rank comes to a meeting for --------------------===//

#include "Ranks/Intent.h"

#include "Failure.h"

#include <xxhash.h>

#include <algorithm>

namespace heddle::runtime {

static constexpr std::string_view refused = "refused", ended = "ended";

/// Removes the first subject or claim from `text`.
static std::string_view take(std::string_view &text) {
  std::string_view first = text.substr(0, text.find('\0'));
  text.remove_prefix(std::min(first.size() + 1, text.size()));
  return first;
}

Intent::Intent(std::string_view subject, std::string_view claim)
    : action(claim) {
  add(subject, claim);
}

Intent::Intent(std::string_view action) : Intent("what to do next", action) {}

Intent Intent::refusal(std::string_view reason) { return {refused, reason}; }

Intent Intent::farewell() { return {ended, "ends"}; }

void Intent::add(std::string_view subject, std::string_view claim) {
  size_t start = claims.size();
  for (std::string_view each : {subject, claim}) {
    std::ranges::replace_copy(each, std::back_inserter(claims), '\0', ' ');
    claims += '\0';
  }
  sum = XXH3_64bits_withSeed(&claims[start], claims.size() - start, sum);
}

void Intent::explain(std::span<const std::string_view> texts) {
  for (size_t rank = 0; rank < texts.size(); ++rank) {
    std::string_view text = texts[rank], subject = take(text);
    if (subject == ended)
      fail(HeddleRanksFailed, "rank ", rank,
           " has ended, while others still need it");
    if (subject == refused)
      fail(HeddleInvalid, "rank ", rank, ": ", take(text));
  }
  for (size_t rank = 1; rank < texts.size(); ++rank)
    for (std::string_view ours = texts[0], theirs = texts[rank];
         ours != theirs;) {
      std::string_view subject = take(ours), claim = take(ours);
      std::string_view otherSubject = take(theirs), otherClaim = take(theirs);
      if (subject != otherSubject)
        fail(HeddleInvalid, "the ranks run different graphs: rank 0 has ",
             subject, " where rank ", rank, " has ", otherSubject);
      if (claim != otherClaim)
        fail(HeddleInvalid, "the ranks disagree on ", subject, ": rank 0 ",
             claim, ", and rank ", rank, " ", otherClaim);
    }
  fail(HeddleInvalid, "the ranks disagree on what to do next");
}

} // namespace heddle::runtime
