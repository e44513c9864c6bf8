//===- Trace.cpp - A run's times, for Perfetto ----------------------------===//

#include "Bundle/Trace.h"

#include "Failure.h"

#include <flatbuffers/util.h>

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <utility>

namespace heddle::runtime {

/// Bytes that are not UTF-8 become U+FFFD, since JSON cannot hold them.
static std::string quote(const std::string &text) {
  std::string valid;
  for (size_t at = 0; at < text.size();) {
    const char *start = text.c_str() + at, *end = start;
    bool isValid = flatbuffers::FromUTF8(&end) >= 0;
    valid += isValid ? std::string_view(start, end) : "\uFFFD";
    at += isValid ? end - start : 1;
  }
  std::string quoted;
  flatbuffers::EscapeString(valid.c_str(), valid.size(), &quoted,
                            /*allow_non_utf8=*/false, /*natural_utf8=*/false);
  return quoted;
}

/// Steps on one track never overlap.
static std::string nameTrack(const PlanImage &plan, size_t step) {
  using enum bundle::CollectiveKind;
  const bundle::StepT &own = *plan->steps[step];
  if (const bundle::CollectiveT *collective = own.action.AsCollective())
    return collective->kind == Send || collective->kind == Receive
               ? plan.describeFlight(step)
               : "collectives over " + plan.describeAxes(collective->axes);
  if (own.action.AsTransfer())
    return plan.describeFlight(step);
  bool isOnHost =
      plan.isLaunch(step) ? plan.isHostLaunch(step) : !runsOnHost(plan->target);
  return isOnHost ? "host" : join("stream ", own.stream);
}

static std::string formatDetails(const PlanImage &plan, const BoundPlan &bound,
                                 size_t step) {
  const bundle::StepT &own = *plan->steps[step];
  if (plan.isLaunch(step))
    return join(R"("kernel": )",
                quote(plan.kernels[plan.launch(step).kernel]->name),
                R"(, "blocks": )", bound.blocks(step));
  if (const bundle::WaitT *wait = own.action.AsWait())
    return join(R"("waits for step": )", wait->step);
  uint64_t bytes = 0;
  for (const auto &[input, output] : bound.rangesOf(step))
    bytes += input.bytes ? input.bytes : output.bytes;
  return join(R"("cause": )", quote(own.name), R"(, "bytes": )", bytes);
}

void Timeline::add(size_t step, Clock::time_point start,
                   Clock::time_point end) {
  std::scoped_lock lock(mutex);
  entries.push_back({step, start, end});
}

std::string Timeline::formatEvents(const PlanImage &plan,
                                   const BoundPlan &bound,
                                   Clock::time_point zero) const {
  using Microseconds = std::chrono::duration<double, std::micro>;
  std::ostringstream json;
  json.imbue(std::locale::classic());
  int process = plan.mesh.rank() + 1;
  std::string title = plan->name + " on " + plan->target;
  if (!plan->mesh.empty())
    title = join("rank ", plan.mesh.rank(), ": ", title);
  for (size_t axis = 0; axis < plan->mesh.size(); ++axis)
    title +=
        join(", ", plan->mesh[axis]->name, "=", plan.mesh.coordinates[axis]);
  json << std::fixed << std::setprecision(3) << R"({"ph": "M", "pid": )"
       << process << R"(, "name": "process_name", "args": {"name": )"
       << quote(title) << "}}";

  std::map<std::string, size_t> tracks;
  auto findTrack = [&](const std::string &name) {
    auto [entry, isNew] = tracks.try_emplace(name, tracks.size() + 1);
    if (isNew)
      json << ",\n"
           << R"({"ph": "M", "pid": )" << process << R"(, "tid": )"
           << entry->second << R"(, "name": "thread_name", "args": {"name": )"
           << quote(name) << "}}";
    return entry->second;
  };
  for (uint32_t stream = 0; stream < plan->streams; ++stream)
    findTrack(join("stream ", stream));
  for (auto [step, start, end] : entries) {
    size_t track = findTrack(nameTrack(plan, step));
    json << ",\n"
         << R"({"ph": "X", "pid": )" << process << R"(, "tid": )" << track
         << R"(, "name": )" << quote(plan.nameOfStep(step)) << R"(, "ts": )"
         << Microseconds(start - zero).count() << R"(, "dur": )"
         << Microseconds(end - start).count() << R"(, "args": {"step": )"
         << step << ", " << formatDetails(plan, bound, step) << "}}";
  }
  return json.str();
}

/// Ranks on one machine share a clock. Machines are aligned by the meeting,
/// which ended on all of them within a message's latency.
Timeline::Clock::time_point Timeline::findCommonOrigin(World &world) const {
  Gathered all =
      world.gather(Intent("merges the traces"),
                   {reinterpret_cast<const char *>(&origin), sizeof origin});
  Clock::time_point earliest = origin;
  for (int rank = 0; rank < world.size; ++rank) {
    Clock::time_point other;
    all.ranks[rank].copy(reinterpret_cast<char *>(&other), sizeof other);
    if (world.machines[rank] == world.machines[world.rank])
      earliest = std::min(earliest, other);
  }
  return earliest;
}

std::string Timeline::format(const PlanImage &plan, const BoundPlan &bound,
                             World &world) const {
  std::string own = formatEvents(plan, bound, findCommonOrigin(world));
  Gathered all = world.gather(Intent("merges the traces"), own);
  std::string json = "{\"traceEvents\": [\n";
  for (const char *gap = ""; std::string_view events : all.ranks)
    json.append(std::exchange(gap, ",\n")).append(events);
  return json + "\n]}\n";
}

} // namespace heddle::runtime
