//===- BoundPlan.cpp - A plan's launches at one set of sizes --------------===//

#include "Bundle/BoundPlan.h"

#include "Arguments.h"
#include "Bundle/BundleFile.h"
#include "Facts.h"
#include "Ranks/Sums.h"

#include <algorithm>

namespace heddle::runtime {

/// Addresses of which the same facts hold as of any that a run accepts: they
/// are aligned, and no two homes meet.
static std::vector<uint64_t> makeOrigins(const PlanImage &plan,
                                         const Placement &placement) {
  std::vector<uint64_t> origins;
  uint64_t end = HeddleDevice::alignment;
  for (const auto &[offset, reach] :
       std::span(placement.places).first(plan.valueCount())) {
    end = origins.emplace_back(alignUp(end - reach.low)) + reach.high;
    if (end > uint64_t(1) << 60)
      fail(HeddleInvalid, plan->name,
           ": the arguments and results are too large for any memory");
  }
  for (int64_t bytes : placement.arenaBytes)
    end = origins.emplace_back(alignUp(end)) + bytes;
  return origins;
}

[[noreturn]] static void refuseReach(const PlanImage &plan, size_t step,
                                     size_t buffer) {
  fail(HeddleInvalid, plan->name, ": at these sizes step ", step, " (",
       plan.nameOfStep(step), ") would reach outside ",
       plan.describeBuffer(buffer));
}

BoundPlan::BoundPlan(const PlanImage &plan, Sizes values)
    : sizes(std::move(values)), placement(plan, sizes),
      arenaBytes(placement.arenaBytes[PlanImage::deviceMemory]) {
  if (std::ranges::any_of(plan.kernels, [](const KernelImage &kernel) {
        return kernel->syncs_grid;
      }))
    arenaBytes = gateOffset(plan->streams);
  std::vector<uint64_t> origins = makeOrigins(plan, placement);
  steps.reserve(plan->steps.size());
  for (size_t step = 0; step < plan->steps.size(); ++step)
    steps.push_back(plan.isLaunch(step) ? bind(plan, step, origins)
                                        : bindFlight(plan, step));
}

size_t BoundPlan::gateOffset(uint32_t stream) const {
  return placement.arenaBytes[PlanImage::deviceMemory] +
         stream * HeddleDevice::alignment;
}

HeddleTensor BoundPlan::bindWindow(const PlanImage &plan, size_t step,
                                   size_t index) const {
  const bundle::LaunchT &launch = plan.launch(step);
  const bundle::OperandT &operand = *launch.operands[index];
  const auto &parameter = *plan.kernels[launch.kernel]->parameters[index];
  HeddleTensor window =
      sizes.layOut(operand.shape, operand.strides, parameter.element_bits);
  std::optional<Reach> reach = findReach(window);
  if (reach && isEmpty(window))
    return window;

  const Placement::Place &place = placement.places[operand.buffer];
  auto offset =
      __int128(sizes[operand.offset]) * plan.elementBytes(operand.buffer);
  if (!reach || offset + reach->low < place.reach.low ||
      offset + reach->high > place.reach.high)
    refuseReach(plan, step, operand.buffer);
  window.data = reinterpret_cast<void *>(place.offset + int64_t(offset));
  return window;
}

BoundPlan::Step BoundPlan::bind(const PlanImage &plan, size_t step,
                                std::span<const uint64_t> origins) const {
  const bundle::LaunchT &source = plan.launch(step);
  const KernelImage &kernel = plan.kernels[source.kernel];
  HeddleLaunch launch = {};
  for (int axis = 0; axis < 3; ++axis)
    launch.grid[axis] = sizes[source.grid[axis]];
  Step bound;
  bound.blocks = countBlocks(kernel, launch.grid);
  if (!bound.blocks)
    return bound;

  std::vector<HeddleArgument> arguments(source.operands.size());
  std::vector<Patch> windows;
  uint32_t word = 0;
  for (size_t i = 0; i < arguments.size(); ++i, ++word) {
    const bundle::OperandT &operand = *source.operands[i];
    HeddleArgument &argument = arguments[i];
    argument.kind = HeddleArgumentKind(kernel->parameters[i]->kind);
    if (operand.buffer < 0) {
      argument.integer = sizes[operand.offset];
    } else if (argument.kind != HeddleArgumentTensor) {
      bound.patches.push_back({word, uint32_t(operand.buffer)});
    } else {
      HeddleTensor &window = argument.tensor = bindWindow(plan, step, i);
      if (auto home = uint32_t(plan.homeOf(operand.buffer)); !isEmpty(window)) {
        window.data =
            reinterpret_cast<void *>(origins[home] + uint64_t(window.data));
        windows.push_back({word, home});
      }
      word += 2 * window.rank;
    }
  }

  launch.arguments = arguments.data();
  launch.argumentCount = arguments.size();
  try {
    checkLaunch(kernel, launch);
  } catch (const Failure &failure) {
    fail(HeddleUnsuited, plan->name,
         " was compiled for other sizes than these; at step ", step, ", ",
         failure.what());
  }
  bound.words = packWords(kernel, launch);
  for (Patch patch : windows) {
    bound.words[patch.word] -= origins[patch.base];
    bound.patches.push_back(patch);
  }
  return bound;
}

BoundPlan::Range BoundPlan::bindSpan(const PlanImage &plan, size_t step,
                                     const bundle::SpanT &span) const {
  __int128 width = plan.elementBytes(span.buffer);
  __int128 offset = sizes[span.offset] * width,
           bytes = sizes[span.elements] * width;
  if (!bytes)
    return {};
  const Placement::Place &place = placement.places[span.buffer];
  if (bytes < 0 || offset < place.reach.low ||
      offset + bytes > place.reach.high)
    refuseReach(plan, step, span.buffer);
  return {plan.homeOf(span.buffer), place.offset + int64_t(offset),
          int64_t(bytes)};
}

BoundPlan::Step BoundPlan::bindFlight(const PlanImage &plan,
                                      size_t step) const {
  using enum bundle::CollectiveKind;
  const bundle::ActionUnion &action = plan->steps[step]->action;
  if (action.AsWait())
    return {};
  // A transfer's sizes are related as a permute's are.
  const bundle::CollectiveT *collective = action.AsCollective();
  bundle::CollectiveKind kind = collective ? collective->kind : Permute;
  __int128 ranks = collective ? plan.mesh.count(collective->axes) : 1;

  auto [inputs, outputs] = plan.spansOf(step);
  Step bound;
  for (size_t i = 0; i < std::max(inputs.size(), outputs.size()); ++i) {
    auto &[input, output] = bound.ranges.emplace_back(
        inputs.empty() ? Range() : bindSpan(plan, step, *inputs[i]),
        outputs.empty() ? Range() : bindSpan(plan, step, *outputs[i]));
    if (kind == Send || kind == Receive)
      continue;
    __int128 unit = kind == AllToAll ? ranks : 1;
    if (kind == AllReduce || kind == ReduceScatter)
      unit = Summable::find(inputs[i]->dtype)->bytes;
    require(input.bytes * (kind == AllGather ? ranks : 1) ==
                    output.bytes * (kind == ReduceScatter ? ranks : 1) &&
                output.bytes % unit == 0,
            "the size of a span");
    require(input.base != output.base ||
                input.offset >= output.offset + output.bytes ||
                output.offset >= input.offset + input.bytes ||
                (kind == AllReduce && input.offset == output.offset),
            "the place of a span");
  }
  return bound;
}

void BoundPlan::getWords(size_t step, std::span<const uint64_t> bases,
                         std::vector<uint64_t> &words) const {
  words = steps[step].words;
  for (auto [word, base] : steps[step].patches)
    words[word] += bases[base];
}

} // namespace heddle::runtime
