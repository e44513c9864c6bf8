//===- Bundle.cpp - Pack plans and their kernels for the runtime ----------===//

#include "Graph.h"
#include "PlanTable.h"

#include "Image_generated.h"
#include "Plan/Plan.h"
#include "heddle/Target/Backend.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace heddle;

static StringRef getBytes(const flatbuffers::FlatBufferBuilder &builder) {
  return llvm::toStringRef(
      ArrayRef(builder.GetBufferPointer(), builder.GetSize()));
}

/// The host's code moves out of the images, into one library.
static llvm::Error writeKernels(const CompiledPlan &compiled,
                                const Target &target, bundle::PlanT &plan) {
  ModuleOp module = compiled.module;
  DenseSet<StringAttr> onHost = plan::findHostKernels(module);
  // On the CPU, a host's kernel may have the code of a device's.
  llvm::StringSet<> entries;
  std::vector<std::vector<uint8_t>> objects;
  for (auto [kernel, bytes] :
       llvm::zip(module.getOps<ModuleOp>(), compiled.images)) {
    flatbuffers::Verifier verifier(llvm::arrayRefFromStringRef(bytes).data(),
                                   bytes.size());
    if (!image::VerifyImageBuffer(verifier))
      return llvm::createStringError("the cache gave a damaged kernel");
    image::ImageT image;
    image::GetImage(bytes.data())->UnPackTo(&image);
    image.name = graph::getFunction(kernel).getSymName();
    if (target.runsOnHost() || onHost.contains(kernel.getSymNameAttr())) {
      std::vector<uint8_t> code = std::exchange(image.code, {});
      if (entries.insert(image.entry).second)
        objects.push_back(std::move(code));
    }
    flatbuffers::FlatBufferBuilder builder;
    image::FinishImageBuffer(builder, image::Image::Pack(builder, &image));
    llvm::append_range(append(plan.kernels).image, getBytes(builder).bytes());
  }
  if (objects.empty())
    return llvm::Error::success();

  llvm::Expected<std::string> library =
      linkLibrary(llvm::map_to_vector(objects, [](ArrayRef<uint8_t> object) {
        return llvm::toStringRef(object);
      }));
  if (!library)
    return library.takeError();
  append(plan.libraries).code.assign(library->begin(), library->end());
  for (StringRef feature : llvm::split(Host::get().features, ','))
    if (feature.consume_front("+"))
      plan.features.push_back(feature.str());
  return llvm::Error::success();
}

/// The oldest version that can say all that the plan does.
static bundle::Format chooseVersion(const bundle::PlanT &plan) {
  auto isAway = [](const auto &buffer) { return !buffer->memory.empty(); };
  bool isPlaced = !plan.mesh.empty() || llvm::any_of(plan.arguments, isAway) ||
                  llvm::any_of(plan.results, isAway) ||
                  llvm::any_of(plan.temporaries, isAway);
  return isPlaced ? bundle::Format::PlacedVersion : bundle::Format::Version;
}

llvm::Expected<std::string> heddle::buildBundle(ArrayRef<CompiledPlan> stages,
                                                uint64_t digest,
                                                const Target &target) {
  bundle::PlanT plan;
  for (auto [index, compiled] : llvm::enumerate(stages)) {
    bundle::PlanT &stage = index ? append(plan.later_stages) : plan;
    stage.target = target.name;
    stage.digest = digest;
    writePlanTable(compiled.module, stage);
    if (llvm::Error error = writeKernels(compiled, target, stage))
      return error;
  }
  flatbuffers::FlatBufferBuilder builder;
  bundle::FinishPlanBuffer(builder, bundle::Plan::Pack(builder, &plan));

  auto getHeader = [&](uint64_t checksum) {
    bundle::Header header(llvm::to_underlying(bundle::Format::Magic),
                          llvm::to_underlying(chooseVersion(plan)), checksum,
                          builder.GetSize(), 0, 0, 0);
    return std::string(reinterpret_cast<const char *>(&header), sizeof header);
  };
  constexpr size_t kFirstSummedByte = 24;
  std::string bytes = getHeader(0).append(getBytes(builder));
  return bytes.replace(0, sizeof(bundle::Header),
                       getHeader(llvm::xxh3_64bits(
                           StringRef(bytes).drop_front(kFirstSummedByte))));
}
