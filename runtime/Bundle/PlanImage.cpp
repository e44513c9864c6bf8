//===- PlanImage.cpp - A verified copy of a plan --------------------------===//

#include "Bundle/PlanImage.h"

#include "Bundle/BundleFile.h"
#include "Facts.h"

#include <algorithm>

namespace heddle::runtime {
namespace {

using bundle::Kind;

constexpr uint32_t maxStreams = 64;

/// The verifier overlooks this.
void verifyAlignment(const bundle::Plan &plan) {
  if (plan.sizes() && plan.sizes()->size())
    require(uintptr_t(plan.sizes()->Data()) % alignof(bundle::Size) == 0,
            "its plan");
  if (plan.later_stages())
    for (const bundle::Plan *stage : *plan.later_stages())
      verifyAlignment(*stage);
}

const bundle::Plan &verifyBuffer(std::span<const uint8_t> source) {
  require(source.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "its plan's size");
  // The default limit on tables would refuse a long plan.
  flatbuffers::Verifier verifier(source.data(), source.size(), /*depth=*/16,
                                 flatbuffers::uoffset_t(source.size()));
  require(bundle::VerifyPlanBuffer(verifier), "its plan");
  const bundle::Plan &plan = *bundle::GetPlan(source.data());
  verifyAlignment(plan);
  return plan;
}

void verifySize(const bundle::Size &size, uint64_t index, uint64_t symbols) {
  using enum bundle::SizeOp;
  auto a = uint64_t(size.a()), b = uint64_t(size.b());
  require(size.op() == Constant ||
              (size.op() == Symbol
                   ? a < symbols
                   : size.op() <= Clamp && a < index && b < index),
          "a size");
}

} // namespace

std::unique_ptr<bundle::PlanT> readPlan(std::span<const uint8_t> source) {
  return std::unique_ptr<bundle::PlanT>(verifyBuffer(source).UnPack());
}

PlanImage::PlanImage(bundle::PlanT source, int rank)
    : mesh(readMesh(source, rank)), fields(std::move(source)) {
  for (const auto *values : {&fields.arguments, &fields.results})
    for (const auto &value : *values)
      place(*value);
  findMemories();
  require(fields.streams >= 1 && fields.streams <= maxStreams,
          "the number of streams");
  for (size_t i = 0; i < fields.sizes.size(); ++i)
    verifySize(fields.sizes[i], i, fields.symbols);
  for (const auto &condition : fields.conditions)
    verifySizes({&condition->size, 1}, "a condition");
  for (size_t i = 0; i < valueCount(); ++i)
    verify(value(i));
  for (const auto &result : fields.results)
    require(result->kind == Kind::Tensor && !result->unaligned &&
                !result->updated && !result->constant,
            "a result's kind");
  for (size_t i = 0; i < fields.temporaries.size(); ++i)
    verifyTemporary(i);
  for (const auto &kernel : fields.kernels)
    verify(*kernel);
  for (size_t i = 0; i < fields.steps.size(); ++i)
    verifyStep(i);
  verifyFlights();
}

void PlanImage::verifySizes(std::span<const uint32_t> sizes,
                            const char *part) const {
  for (uint32_t size : sizes)
    require(size < fields.sizes.size(), part);
}

void PlanImage::verify(const bundle::ValueT &value) const {
  require(value.kind <= Kind::Bool, "an argument's kind");
  require(value.value == -1 || (value.kind == Kind::Int &&
                                size_t(value.value) < fields.sizes.size()),
          "an argument's value");
  if (value.kind != Kind::Tensor)
    return require(value.shape.empty() && value.strides.empty() &&
                       !value.updated && !value.constant,
                   "a scalar argument");
  require(isElementSize(value.element_bits), "a tensor's element size");
  require(value.shape.size() <= HEDDLE_MAX_RANK &&
              value.strides.size() == value.shape.size(),
          "a tensor's rank");
  verifySizes(value.shape, "a tensor's shape");
  verifySizes(value.strides, "a tensor's stride");
}

void PlanImage::verifyTemporary(size_t index) const {
  const bundle::TemporaryT &temporary = *fields.temporaries[index];
  require(isElementSize(temporary.element_bits), "a temporary's element size");
  verifySizes({&temporary.elements, 1}, "a temporary's size");
  if (auto home = size_t(temporary.inside); temporary.inside != -1)
    require(home < valueCount() && isWritable(home) &&
                (!value(home).unaligned ||
                 value(home).element_bits >= temporary.element_bits),
            "a temporary's home");
  for (uint32_t below : temporary.above)
    require(below < index &&
                homeOf(valueCount() + below) == homeOf(valueCount() + index),
            "a temporary's place");
}

void PlanImage::verify(const bundle::KernelT &kernel) {
  try {
    kernels.emplace_back(kernel.image);
  } catch (const Failure &failure) {
    failDamaged(failure.what());
  }
  const std::string &target = kernels.back()->target;
  require(target == fields.target || (target == "cpu" && usesOtherMemories()),
          "a kernel's target");
  require(!runsOnHost(target) || kernel.library < fields.libraries.size(),
          "a kernel's library");
}

void PlanImage::verify(const bundle::OperandT &operand,
                       const image::ParameterT &parameter,
                       bool isOnHost) const {
  auto buffer = size_t(operand.buffer);
  auto kind = Kind(parameter.kind);
  if (kind == Kind::Int && operand.buffer == -1)
    return verifySizes({&operand.offset, 1}, "a scalar operand");
  if (kind != Kind::Tensor)
    return require(buffer < valueCount() && value(buffer).kind == kind,
                   "a scalar operand");

  verifyUse(buffer, parameter.written);
  verifyReach(buffer, isOnHost);
  require(operand.shape.size() == parameter.rank &&
              operand.strides.size() == parameter.rank,
          "a window's rank");
  verifySizes({&operand.offset, 1}, "a window's offset");
  verifySizes(operand.shape, "a window's shape");
  verifySizes(operand.strides, "a window's stride");
  size_t home = homeOf(buffer);
  if (home < valueCount() && value(home).unaligned &&
      (parameter.aligned || parameter.mappable ||
       parameter.element_bits > value(home).element_bits))
    failDamaged("a step needs ", describeBuffer(home),
                " to be aligned, which it need not be");
}

void PlanImage::verifyStep(size_t index) const {
  const bundle::StepT &step = *fields.steps[index];
  require(step.stream < fields.streams, "a step's stream");
  for (uint32_t earlier : step.after)
    require(earlier < index, "a step's wait");
  if (!step.action.value)
    fail(HeddleBadFile, "the bundle has a step of kind ", int(step.action.type),
         ", which this runtime does not know");
  const bundle::LaunchT *launch = step.action.AsLaunch();
  if (!launch)
    return;

  require(launch->kernel < kernels.size(), "a step's kernel");
  require(!isHostLaunch(index) || step.stream == 0, "a step's stream");
  require(launch->grid.size() == 3, "a grid");
  verifySizes(launch->grid, "a grid");
  const auto &parameters = kernels[launch->kernel]->parameters;
  require(launch->operands.size() == parameters.size(),
          "the number of a kernel's operands");
  for (size_t i = 0; i < parameters.size(); ++i)
    verify(*launch->operands[i], *parameters[i], isHostLaunch(index));
}

size_t PlanImage::homeOf(size_t buffer) const {
  const bundle::TemporaryT *own = temporary(buffer);
  return !own              ? buffer
         : own->inside < 0 ? valueCount() + memoryOf(buffer)
                           : own->inside;
}

int PlanImage::elementBytes(size_t buffer) const {
  const bundle::TemporaryT *own = temporary(buffer);
  return (own ? own->element_bits : value(buffer).element_bits) / 8;
}

std::string PlanImage::describeBuffer(size_t buffer) const {
  if (temporary(buffer))
    return "temporary " + std::to_string(buffer - valueCount());
  size_t arguments = fields.arguments.size();
  const std::string &name = value(buffer).name;
  return (buffer < arguments ? "argument " : "result ") +
         (name.empty()
              ? std::to_string(buffer < arguments ? buffer : buffer - arguments)
              : "'" + name + "'");
}

std::string PlanImage::nameOfStep(size_t step) const {
  if (const bundle::WaitT *wait = fields.steps[step]->action.AsWait())
    return "wait for the " + describeFlight(wait->step);
  if (!isLaunch(step))
    return describeFlight(step);
  const std::string &name = fields.steps[step]->name;
  return name.empty() ? kernels[launch(step).kernel]->name : name;
}

} // namespace heddle::runtime
