//===- PlanPlaces.cpp - Verifies a plan's mesh, memories and flights ------===//

#include "Bundle/PlanImage.h"

#include "Bundle/BundleFile.h"
#include "Ranks/Sums.h"

#include <algorithm>
#include <set>

namespace heddle::runtime {

using Kind = bundle::CollectiveKind;

Mesh readMesh(const bundle::PlanT &plan, int rank) {
  require(plan.mesh.size() <= std::min<size_t>(Mesh::maxAxes, plan.symbols),
          "the mesh");
  std::vector<int> extents;
  for (uint64_t ranks = 1; const auto &axis : plan.mesh) {
    ranks *= axis->extent;
    require(ranks && ranks <= Mesh::maxRanks, "the mesh");
    extents.push_back(int(axis->extent));
  }
  return {std::move(extents), rank};
}

void PlanImage::verifyAxes(std::span<const uint32_t> axes, unsigned &seen,
                           const char *part) const {
  for (uint32_t axis : axes) {
    require(axis < fields.mesh.size() && !(seen >> axis & 1), part);
    seen |= 1 << axis;
  }
}

void PlanImage::place(bundle::ValueT &value) {
  require(value.stage_axis == -1 ||
              (size_t(value.stage_axis) < fields.mesh.size() &&
               value.stage < fields.mesh[value.stage_axis]->extent),
          "a value's stage");
  require(value.splits.size() <= HEDDLE_MAX_RANK, "a value's placement");
  unsigned axes = 0;
  __int128 elements = 1;
  for (const auto &split : value.splits) {
    require(!split->parts.empty(), "a value's placement");
    for (const auto &part : split->parts) {
      elements *= std::max<int64_t>(part->extent, 1);
      require(part->extent >= 0 && elements <= int64_t(1) << 56,
              "a value's placement");
      verifyAxes(part->axes, axes, "a value's placement");
    }
  }
  if (value.kind != bundle::Kind::Tensor)
    return require(value.splits.empty() && value.memory.empty(),
                   "a scalar argument");
  if (isAbsent(value)) {
    fields.sizes.emplace_back(bundle::SizeOp::Constant, 0, 0);
    value.shape = value.strides = {uint32_t(fields.sizes.size() - 1)};
  } else {
    require(value.splits.empty() || value.splits.size() == value.shape.size(),
            "a value's placement");
  }
}

void PlanImage::findMemories() {
  auto add = [&](const std::string &name) {
    auto found = std::ranges::find(memories, name);
    memoryOfBuffer.push_back(found - memories.begin());
    if (found == memories.end())
      memories.push_back(name);
    require(name.find('\0') == name.npos && memories.size() <= 1024,
            "a memory");
  };
  for (size_t buffer = 0; buffer < valueCount(); ++buffer)
    add(value(buffer).memory);
  for (const auto &temporary : fields.temporaries)
    add(size_t(temporary->inside) < valueCount()
            ? value(temporary->inside).memory
            : temporary->memory);
}

void PlanImage::verifyUse(size_t buffer, bool isWritten) const {
  require(buffer < valueCount()
              ? value(buffer).kind == bundle::Kind::Tensor
              : buffer - valueCount() < fields.temporaries.size(),
          "a window's buffer");
  if (isWritten && !isWritable(buffer))
    failDamaged("a step writes ", describeBuffer(buffer),
                ", which is not updated");
}

void PlanImage::verifyReach(size_t buffer, bool isOnHost) const {
  size_t memory = memoryOf(buffer);
  if (fields.target == "cpu" ? memory > hostMemory
                             : memory != (isOnHost ? hostMemory : deviceMemory))
    failDamaged("a step cannot reach the memory of ", describeBuffer(buffer));
}

void PlanImage::verify(const Spans &spans, bool isWritten) const {
  for (const auto &span : spans) {
    verifyUse(span->buffer, isWritten);
    verifySizes({{span->offset, span->elements}}, "a span");
  }
}

void PlanImage::verify(const bundle::CollectiveT &collective) const {
  const auto &[kind, axes, inputs, outputs, peers] = collective;
  require(kind <= Kind::Receive, "a collective's kind");
  require(kind == Kind::Send      ? outputs.empty()
          : kind == Kind::Receive ? inputs.empty()
                                  : inputs.size() == outputs.size(),
          "the number of a collective's operands");
  for (const Spans *spans : {&inputs, &outputs})
    for (const auto &span : *spans)
      verifyReach(span->buffer, /*isOnHost=*/false);

  unsigned seen = 0;
  verifyAxes(axes, seen, "a collective's axis");
  int ranks = mesh.count(axes);
  if (kind == Kind::Permute) {
    require(peers.size() == size_t(ranks), "a permutation");
    for (std::set<int> targets; int peer : peers)
      require(peer == -1 ||
                  (peer >= 0 && peer < ranks && targets.insert(peer).second),
              "a permutation");
  } else if (kind == Kind::Send || kind == Kind::Receive) {
    require(axes.size() == 1 && peers.size() == 1 && peers[0] >= 0 &&
                peers[0] < ranks && peers[0] != mesh.coordinates[axes[0]],
            "a peer");
  } else if (kind == Kind::AllReduce || kind == Kind::ReduceScatter) {
    for (const auto &input : inputs)
      if (!Summable::find(input->dtype))
        fail(HeddleBadFile, fields.name, " sums tensors of ", input->dtype,
             " over ranks, which this runtime cannot");
  }
}

void PlanImage::verifyFlights() const {
  std::set<size_t> inFlight;
  for (size_t index = 0; index < fields.steps.size(); ++index) {
    const bundle::StepT &step = *fields.steps[index];
    if (isLaunch(index))
      continue;
    require(step.stream == 0, "a step's stream");
    if (const bundle::WaitT *wait = step.action.AsWait()) {
      require(inFlight.erase(wait->step), "a wait");
      continue;
    }
    inFlight.insert(index);
    auto [inputs, outputs] = spansOf(index);
    verify(inputs, /*isWritten=*/false);
    verify(outputs, /*isWritten=*/true);
    if (const bundle::CollectiveT *collective = step.action.AsCollective()) {
      verify(*collective);
      continue;
    }
    require(inputs.size() == outputs.size(), "a transfer");
    for (size_t i = 0; i < inputs.size(); ++i) {
      size_t from = memoryOf(inputs[i]->buffer),
             to = memoryOf(outputs[i]->buffer);
      require(from != to && from == memoryOf(inputs[0]->buffer) &&
                  to == memoryOf(outputs[0]->buffer),
              "a transfer");
    }
  }
  if (!inFlight.empty())
    failDamaged("nothing waits for step ", *inFlight.begin());
}

std::pair<const PlanImage::Spans &, const PlanImage::Spans &>
PlanImage::spansOf(size_t step) const {
  const bundle::ActionUnion &action = fields.steps[step]->action;
  if (const bundle::WaitT *wait = action.AsWait())
    return spansOf(wait->step);
  if (const bundle::TransferT *transfer = action.AsTransfer())
    return {transfer->inputs, transfer->outputs};
  return {action.AsCollective()->inputs, action.AsCollective()->outputs};
}

std::string PlanImage::describeAxes(std::span<const uint32_t> axes) const {
  std::string text;
  for (uint32_t axis : axes)
    text += (text.empty() ? "" : ", ") + fields.mesh[axis]->name;
  return text;
}

std::string PlanImage::describeMesh() const {
  std::string text;
  for (const auto &axis : fields.mesh)
    text += join(text.empty() ? "" : ", ", axis->name, "=", axis->extent);
  return "(" + text + ")";
}

std::string PlanImage::describeFlight(size_t step) const {
  static const char *const kinds[] = {
      "all-reduce", "all-gather", "reduce-scatter", "all-to-all",
      "permute",    "send",       "receive"};
  const bundle::CollectiveT *own = fields.steps[step]->action.AsCollective();
  if (!own) {
    auto [inputs, outputs] = spansOf(step);
    auto name = [&](const Spans &spans) {
      size_t memory = spans.empty() ? deviceMemory : memoryOf(spans[0]->buffer);
      return memory == deviceMemory ? "device" : memories[memory];
    };
    return join("transfer from ", name(inputs), " to ", name(outputs));
  }
  const char *kind = kinds[int(own->kind)];
  if (own->kind != Kind::Send && own->kind != Kind::Receive)
    return join(kind, " over ", describeAxes(own->axes));
  return join(kind, own->kind == Kind::Send ? " to " : " from ",
              describeAxes(own->axes), "=", own->peers[0]);
}

} // namespace heddle::runtime
