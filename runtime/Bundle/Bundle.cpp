//===- Bundle.cpp - A verified bundle, and its constants ------------------===//

#include "Bundle/Bundle.h"

#include <algorithm>

using namespace heddle::runtime;

HeddleBundle::HeddleBundle(std::shared_ptr<const File> source, int rank,
                           std::shared_ptr<World> given)
    : file(std::move(source)),
      stages(std::make_shared<const Stages>(*file, rank)),
      binder(stages, &stages->own()),
      world(given || binder->plan.mesh.size() > 1 ? std::move(given)
                                                  : std::make_shared<World>()) {
  findConstants();
  describe();
}

std::optional<size_t> HeddleBundle::measureConstant(size_t argument) const {
  HeddleTensor tensor = stages->layOutWhole(argument);
  std::optional<Reach> reach = findReach(tensor);
  if (stages->findHeld(argument).value.updated || !reach || reach->low < 0 ||
      std::ranges::count(tensor.strides, HEDDLE_VARIES))
    return std::nullopt;
  return reach->high;
}

void HeddleBundle::findConstants() {
  const PlanImage &plan = binder->plan;
  File::Bytes all = file->all();
  size_t end = file->dataStart;
  for (size_t i = 0; file->holdsConstants && i < plan->arguments.size(); ++i) {
    if (!plan.value(i).constant)
      continue;
    std::optional<size_t> size = measureConstant(i);
    if (!size || alignUp(end) + *size > all.size())
      failDamaged("it lacks the value of ", plan.describeBuffer(i));
    constants.emplace_back(i, all.subspan(alignUp(end), *size));
    end = alignUp(end) + *size;
  }
  if (end != all.size())
    failDamaged("it has more data than its constants take");
}

std::vector<HeddleBundle::Constant> HeddleBundle::cutConstants() const {
  const PlanImage &plan = binder->plan;
  std::vector<Constant> own;
  for (auto [argument, whole] : constants) {
    const heddle::bundle::ValueT &value = plan.value(argument);
    if (plan.isAbsent(value))
      continue;
    if (value.splits.empty()) {
      own.push_back({argument, whole, file});
      continue;
    }
    HeddleTensor shard = stages->ownSizes().layOut(value);
    std::optional<Reach> reach = findReach(shard);
    require(reach && isDense(shard), "the layout of a shard");
    auto memory = std::make_shared<std::vector<uint8_t>>(reach->high);
    std::vector<HeddlePart> ownParts;
    plan.mesh.take(describePlace(argument, ownParts), whole.data(),
                   memory->data());
    own.push_back({argument, *memory, memory});
  }
  return own;
}

HeddleValuePlace
HeddleBundle::describePlace(size_t buffer, std::vector<HeddlePart> &all) const {
  const heddle::bundle::ValueT &value = stages->findHeld(buffer).value;
  for (int dim = 0; const auto &split : value.splits) {
    for (const auto &part : split->parts)
      all.push_back({dim, part->extent, part->axes.data(), part->axes.size()});
    ++dim;
  }
  HeddleTensor whole = stages->layOutWhole(buffer);
  HeddleValuePlace place = {whole.rank,
                            whole.elementBits,
                            {},
                            all.data(),
                            all.size(),
                            value.stage_axis,
                            int32_t(value.stage),
                            binder->plan.isAbsent(value),
                            value.memory.c_str()};
  std::ranges::copy(whole.shape, place.whole);
  return place;
}

void HeddleBundle::describe() {
  const PlanImage &plan = binder->plan;
  auto add = [&](size_t buffer) {
    const heddle::bundle::ValueT &value = plan.value(buffer);
    HeddleTensor tensor = stages->ownSizes().layOut(value);
    HeddleValueInfo &added = values.emplace_back(
        HeddleValueInfo{value.name.c_str(),
                        value.dtype.c_str(),
                        HeddleArgumentKind(value.kind),
                        tensor.rank,
                        tensor.elementBits,
                        stages->findHeld(buffer).value.updated,
                        value.constant,
                        {},
                        {}});
    std::ranges::copy(tensor.shape, added.shape);
    std::ranges::copy(tensor.strides, added.strides);
    valuePlaces.push_back(describePlace(buffer, parts.emplace_back()));
  };
  const std::vector<size_t> &passed = binder->signature.passed;
  std::ranges::for_each(passed, add);
  for (size_t i = plan->arguments.size(); i < plan.valueCount(); ++i)
    add(i);
  info = {plan->name.c_str(),   plan->target.c_str(),
          file->notes.c_str(),  values.data(),
          passed.size(),        values.data() + passed.size(),
          plan->results.size(), plan.kernels.size(),
          plan->steps.size(),   0};
  for (auto [argument, bytes] : constants)
    info.constantBytes += bytes.size();
  for (const auto &axis : plan->mesh)
    axes.push_back({axis->name.c_str(), int32_t(axis->extent)});
  places = {axes.data(), axes.size(), plan.mesh.size(), valuePlaces.data(),
            valuePlaces.data() + passed.size()};
}

void HeddleBundle::save(const char *path, std::string_view notes,
                        std::span<const HeddleTensor> tensors,
                        HeddleDevice &device, HeddleStream stream) const {
  const PlanImage &plan = binder->plan;
  std::vector<size_t> wanted;
  std::ranges::copy_if(binder->signature.passed, std::back_inserter(wanted),
                       [&](size_t i) { return plan.value(i).constant; });
  if (tensors.size() != wanted.size())
    fail(HeddleInvalid, plan->name, " needs the values of ", wanted.size(),
         " constants, not ", tensors.size());

  std::vector<File::Bytes> data;
  data.reserve(constants.size() + wanted.size());
  for (auto [argument, bytes] : constants)
    data.push_back(bytes);
  for (size_t i = 0; i < wanted.size(); ++i) {
    std::optional<size_t> size = measureConstant(wanted[i]);
    Stages::Held held = stages->findHeld(wanted[i]);
    if (!size)
      fail(HeddleInvalid, plan->name, ": ", plan.describeBuffer(wanted[i]),
           " cannot be saved as a constant, because ",
           held.value.updated ? "the graph writes to it"
                              : "its sizes vary or a stride is negative");
    if (held.value.splits.empty())
      held.binder.signature.checkTensor(wanted[i], tensors[i], held.sizes);
    else
      held.binder.signature.checkWhole(wanted[i], tensors[i],
                                       stages->layOutWhole(wanted[i]));
    data.emplace_back(static_cast<const uint8_t *>(tensors[i].data), *size);
  }
  writeBundle(path, *file, notes, data, device, stream);
}
