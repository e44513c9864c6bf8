//===- PlanImage.h - A verified copy of a plan ----------------------------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_PLANIMAGE_H
#define HEDDLE_RUNTIME_BUNDLE_PLANIMAGE_H

#include "Bundle_generated.h"
#include "KernelImage.h"
#include "Ranks/Mesh.h"

#include <algorithm>

namespace heddle::runtime {

/// Its indices are not yet checked. `source` starts on 8 bytes.
std::unique_ptr<bundle::PlanT> readPlan(std::span<const uint8_t> source);

/// A rank's place in the plan's mesh, which is checked.
Mesh readMesh(const bundle::PlanT &plan, int rank);

/// One rank's plan, whose every index and rank is in range, and whose launches
/// have operands of the kinds that their kernels take.
class PlanImage {
public:
  using Spans = std::vector<std::unique_ptr<bundle::SpanT>>;

  /// The directories follow these.
  static constexpr size_t deviceMemory = 0, hostMemory = 1;

  PlanImage(bundle::PlanT source, int rank);

  const bundle::PlanT *operator->() const { return &fields; }

  /// The arguments and the results, which are the first buffers.
  size_t valueCount() const {
    return fields.arguments.size() + fields.results.size();
  }
  const bundle::ValueT &value(size_t buffer) const {
    size_t count = fields.arguments.size();
    return buffer < count ? *fields.arguments[buffer]
                          : *fields.results[buffer - count];
  }
  /// Null for an argument or a result.
  const bundle::TemporaryT *temporary(size_t buffer) const {
    return buffer < valueCount()
               ? nullptr
               : fields.temporaries[buffer - valueCount()].get();
  }
  /// The value whose memory a buffer has, or for an arena `valueCount()` and
  /// the number of its memory.
  size_t homeOf(size_t buffer) const;
  size_t memoryOf(size_t buffer) const { return memoryOfBuffer[buffer]; }
  bool usesOtherMemories() const {
    return std::ranges::any_of(memoryOfBuffer, std::identity());
  }
  /// It is of another stage. Here it has the shape {0}.
  bool isAbsent(const bundle::ValueT &value) const {
    return value.stage_axis >= 0 && value.kind == bundle::Kind::Tensor &&
           int(value.stage) != mesh.coordinates[value.stage_axis];
  }
  /// The symbols from this one on are the rank's coordinates.
  size_t firstCoordinate() const { return fields.symbols - fields.mesh.size(); }
  bool isWritable(size_t buffer) const {
    return buffer >= fields.arguments.size() || value(buffer).updated;
  }
  int elementBytes(size_t buffer) const;

  /// Such as "argument 'x'".
  std::string describeBuffer(size_t buffer) const;
  std::string nameOfStep(size_t step) const;
  /// Such as "dp, tp", "(dp=2, tp=4)" and "all-reduce over tp".
  std::string describeAxes(std::span<const uint32_t> axes) const;
  std::string describeMesh() const;
  std::string describeFlight(size_t step) const;

  bool isLaunch(size_t step) const {
    return fields.steps[step]->action.AsLaunch();
  }
  /// A launch of a `cpu` kernel, in a plan for another target.
  bool isHostLaunch(size_t step) const {
    return isLaunch(step) &&
           kernels[launch(step).kernel]->target != fields.target;
  }
  const bundle::LaunchT &launch(size_t step) const {
    return *fields.steps[step]->action.AsLaunch();
  }

  /// The inputs and outputs of a collective or a transfer, or of its wait.
  std::pair<const Spans &, const Spans &> spansOf(size_t step) const;

  /// Calls `visit` with each buffer that a step uses.
  template <typename Visit>
  void forEachBuffer(size_t step, Visit visit) const {
    if (isLaunch(step)) {
      for (const auto &operand : launch(step).operands)
        if (operand->buffer >= 0)
          visit(size_t(operand->buffer));
      return;
    }
    auto [inputs, outputs] = spansOf(step);
    for (const Spans *spans : {&inputs, &outputs})
      for (const auto &span : *spans)
        visit(size_t(span->buffer));
  }

  Mesh mesh;
  std::vector<std::string> memories = {"", "host"};
  std::vector<KernelImage> kernels;

private:
  void verifySizes(std::span<const uint32_t> sizes, const char *part) const;
  void verify(const bundle::ValueT &value) const;
  void verifyTemporary(size_t index) const;
  void verify(const bundle::KernelT &kernel);
  void verify(const bundle::OperandT &operand,
              const image::ParameterT &parameter, bool isOnHost) const;
  void verifyStep(size_t index) const;

  // These are in PlanPlaces.cpp.
  void place(bundle::ValueT &value);
  void findMemories();
  void verifyAxes(std::span<const uint32_t> axes, unsigned &seen,
                  const char *part) const;
  void verifyUse(size_t buffer, bool isWritten) const;
  void verifyReach(size_t buffer, bool isOnHost) const;
  void verify(const Spans &spans, bool isWritten) const;
  void verify(const bundle::CollectiveT &collective) const;
  void verifyFlights() const;

  bundle::PlanT fields;
  std::vector<size_t> memoryOfBuffer;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_BUNDLE_PLANIMAGE_H
