//===- Stages.cpp - The plans of a pipeline, as one rank sees them --------===//

#include "Bundle/Stages.h"

#include <algorithm>

namespace heddle::runtime {

Stages::Stages(const BundleFile &file, int rank) {
  std::vector<std::unique_ptr<bundle::PlanT>> plans;
  bundle::PlanT &first = *plans.emplace_back(readPlan(file.plan));
  std::ranges::move(first.later_stages, std::back_inserter(plans));
  first.later_stages.clear();
  Mesh mesh = readMesh(first, rank);
  axis = first.stage_axis;
  require(axis == -1 ? plans.size() == 1
                     : size_t(axis) < mesh.extents.size() &&
                           plans.size() == size_t(mesh.extents[axis]),
          "the number of stages");
  ownIndex = axis < 0 ? 0 : mesh.coordinates[axis];

  for (std::unique_ptr<bundle::PlanT> &plan : plans) {
    require(plan->later_stages.empty(), "a stage");
    if (axis >= 0)
      mesh.coordinates[axis] = int(binders.size());
    const Binder &added = binders.emplace_back(std::move(*plan), mesh.rank(),
                                               file.holdsConstants);
    fixedSizes.emplace_back(added.plan);
    verifyAlike(added.plan);
  }
  verifyShards();

  const PlanImage &plan = own().plan;
  bool isPlaced = !plan->mesh.empty() || plan.usesOtherMemories();
  if (file.isPlaced && !isPlaced)
    fail(HeddleBadFile, "the bundle has version 2, and this runtime reads "
                        "version 1 for a plan with no mesh and one memory");
  require(file.isPlaced == isPlaced, "its version");
}

void Stages::verifyAlike(const PlanImage &stage) const {
  const PlanImage &first = binders.front().plan;
  require(stage->target == first->target &&
              stage.mesh.extents == first.mesh.extents &&
              stage->arguments.size() == first->arguments.size() &&
              stage->results.size() == first->results.size(),
          "a stage");
  for (size_t buffer = 0; buffer < stage.valueCount(); ++buffer) {
    auto key = [&](const PlanImage &plan) {
      const bundle::ValueT &value = plan.value(buffer);
      return std::tie(value.kind, value.dtype, value.element_bits,
                      value.constant, value.stage_axis, value.stage);
    };
    require(key(stage) == key(first), "a stage's argument or result");
  }
}

/// Shards are cut by the placement, and read by the shape.
void Stages::verifyShards() const {
  const PlanImage &plan = own().plan;
  for (size_t buffer = 0; buffer < plan.valueCount(); ++buffer) {
    const bundle::ValueT &value = plan.value(buffer);
    require(value.stage_axis == -1 || value.stage_axis == axis ||
                plan.mesh.extents[value.stage_axis] == 1,
            "a value's stage");
    for (size_t dim = 0; !plan.isAbsent(value) && dim < value.splits.size();
         ++dim) {
      int64_t extent = 1;
      for (const auto &part : value.splits[dim]->parts)
        extent *= plan.mesh.cut(part->extent, part->axes).count;
      require(ownSizes()[value.shape[dim]] == extent, "the shape of a shard");
    }
  }
}

Stages::Held Stages::findHeld(size_t buffer) const {
  const bundle::ValueT &value = own().plan.value(buffer);
  size_t stage = axis >= 0 && value.stage_axis == axis ? value.stage : ownIndex;
  return {binders[stage], fixedSizes[stage], binders[stage].plan.value(buffer)};
}

HeddleTensor Stages::layOutWhole(size_t buffer) const {
  auto [binder, sizes, value] = findHeld(buffer);
  HeddleTensor whole = sizes.layOut(value);
  if (value.splits.empty())
    return whole;
  whole.rank = int32_t(value.splits.size());
  for (int64_t dim = whole.rank, stride = 1; dim--;) {
    whole.shape[dim] = 1;
    for (const auto &part : value.splits[dim]->parts)
      whole.shape[dim] *= part->extent;
    whole.strides[dim] = stride;
    stride *= whole.shape[dim];
  }
  return whole;
}

std::string Stages::describeValue(size_t buffer, const Sizes &sizes) const {
  const PlanImage &plan = own().plan;
  const bundle::ValueT &value = findHeld(buffer).value;
  if (value.kind != bundle::Kind::Tensor)
    return value.value >= 0 ? join("has ", sizes[value.value]) : "has a number";
  bool isFixed = !value.splits.empty() || value.stage_axis >= 0;
  HeddleTensor whole = isFixed ? layOutWhole(buffer) : sizes.layOut(value);
  std::string text = join("has ", value.dtype, "[");
  for (int dim = 0; dim < whole.rank; ++dim)
    text += join(dim ? ", " : "", whole.shape[dim]);
  text += "]";
  for (size_t dim = 0; dim < value.splits.size(); ++dim)
    for (const auto &part : value.splits[dim]->parts)
      if (!part->axes.empty())
        text += join(" with ", part->extent, " of dimension ", dim,
                     " split by ", plan.describeAxes(part->axes));
  if (value.stage_axis >= 0)
    text += join(" at ", plan->mesh[value.stage_axis]->name, "=", value.stage);
  return text;
}

Intent Stages::describeRun(std::string_view verb, const Sizes &sizes) const {
  const PlanImage &plan = own().plan;
  Intent intent(join(verb, " ", plan->name));
  intent.add("the mesh of " + plan->name, "has " + plan.describeMesh());
  intent.add("where to run " + plan->name,
             runsOnHost(plan->target) ? "uses the host" : "uses a GPU");
  for (size_t buffer = 0; buffer < plan.valueCount(); ++buffer)
    intent.add(join(plan.describeBuffer(buffer), " of ", plan->name),
               describeValue(buffer, sizes));
  for (const Binder &binder : binders) {
    const PlanImage &stage = binder.plan;
    intent.add("the code of " + plan->name,
               join("has the version ", std::hex, stage->digest));
    for (size_t step = 0; step < stage->steps.size(); ++step) {
      const auto *collective = stage->steps[step]->action.AsCollective();
      if (!collective)
        continue;
      std::string claim = "has the " + stage.describeFlight(step);
      for (int peer : collective->peers)
        claim += join(" ", peer);
      for (const auto &span : collective->inputs)
        if (const bundle::Size &size = stage->sizes[span->elements];
            size.op() == bundle::SizeOp::Constant)
          claim += join(", of ", span->dtype, "[", size.a(), "]");
      intent.add("a collective of " + plan->name, claim);
    }
  }
  intent.add("the end of " + plan->name, "");
  return intent;
}

} // namespace heddle::runtime
