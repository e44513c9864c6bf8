//===- Graph.cpp - From a graph to what was asked for ---------------------===//

#include "Graph.h"

#include "Plan/Plan.h"
#include "heddle/Report/Plan.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace heddle;

constexpr Stage kGraphStages[] = {Stage::Graph,  Stage::Plan,   Stage::Kernels,
                                  Stage::Bundle, Stage::Report, Stage::Summary,
                                  Stage::Svg};

static LogicalResult checkStage(Stage stage, MLIRContext *context) {
  if (llvm::is_contained(kGraphStages, stage))
    return success();
  return emitError(UnknownLoc::get(context))
         << "a graph has no stage '" << getName(stage) << "'; its stages are "
         << llvm::join(llvm::map_range(kGraphStages, getName), ", ")
         << (stage == Stage::Asm ? "; none is the default, so name one" : "");
}

/// Calls `visit` with each kernel, and whether it runs on the host.
static void forEachKernel(ArrayRef<ModuleOp> plans,
                          function_ref<void(ModuleOp, bool)> visit) {
  for (ModuleOp module : plans) {
    DenseSet<StringAttr> onHost = plan::findHostKernels(module);
    for (auto kernel : module.getOps<ModuleOp>())
      visit(kernel, onHost.contains(kernel.getSymNameAttr()));
  }
}

static std::string listKernels(ArrayRef<ModuleOp> plans) {
  llvm::json::Array list;
  forEachKernel(plans, [&](ModuleOp kernel, bool isOnHost) {
    StringRef name = kernel.getSymName().value_or("");
    OwningOpRef<ModuleOp> alone = kernel.clone();
    alone->removeSymNameAttr();
    llvm::json::Object entry{{"name", llvm::json::fixUTF8(name)},
                             {"ir", printModule(*alone)}};
    if (isOnHost)
      entry["target"] = "cpu";
    list.push_back(std::move(entry));
  });
  return llvm::formatv("{0:2}\n", llvm::json::Value(std::move(list)));
}

static FailureOr<SmallVector<CompiledPlan>>
compilePlans(ArrayRef<ModuleOp> plans, CompileOptions options) {
  DenseMap<Operation *, std::string> imageOf;
  for (bool forHost : {false, true}) {
    SmallVector<ModuleOp> kernels;
    forEachKernel(plans, [&](ModuleOp kernel, bool isOnHost) {
      if (isOnHost == forHost)
        kernels.push_back(kernel);
    });
    if (kernels.empty())
      continue;
    if (forHost)
      options.target = {"cpu"};
    FailureOr<std::vector<std::string>> images =
        compileKernels(kernels, options);
    if (failed(images))
      return failure();
    for (auto [kernel, image] : llvm::zip(kernels, *images))
      imageOf[kernel] = std::move(image);
  }
  SmallVector<CompiledPlan> compiled;
  for (ModuleOp module : plans) {
    compiled.push_back({module, {}});
    for (auto kernel : module.getOps<ModuleOp>())
      compiled.back().images.push_back(std::move(imageOf[kernel]));
  }
  return compiled;
}

FailureOr<std::string> heddle::emitGraph(ModuleOp module,
                                         const llvm::SourceMgr &sources,
                                         const CompileOptions &options,
                                         Configure configure) {
  uint64_t digest = digestGraph(module);
  PassManager passes(module.getContext());
  passes.enableVerifier(options.verifiesEachPass);
  buildGraphPipeline(passes, options);
  if (failed(checkStage(options.stage, module.getContext())) ||
      failed(configure(passes)) || failed(passes.run(module)))
    return failure();

  SmallVector<ModuleOp> plans = getPlans(module);
  switch (options.stage) {
  case Stage::Kernels:
    return listKernels(plans);
  case Stage::Report:
    return report::describePlan(plans, options.target.name, sources);
  case Stage::Summary:
    return report::summarizePlan(plans);
  case Stage::Svg:
    return report::drawPlan(plans);
  case Stage::Bundle:
    break;
  default:
    return printModule(module);
  }
  FailureOr<SmallVector<CompiledPlan>> compiled = compilePlans(plans, options);
  if (failed(compiled))
    return failure();
  llvm::Expected<std::string> bundle =
      buildBundle(*compiled, digest, options.target);
  if (!bundle)
    return emitError(module.getLoc(), llvm::toString(bundle.takeError()));
  return std::move(*bundle);
}
