//===- Kernel.cpp - From a kernel to what was asked for -------------------===//

#include "Kernel.h"

#include "Graph/Graph.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Transforms/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace heddle;
using llvm::Expected;

static LogicalResult lower(ModuleOp module, const Target &target, Stage from,
                           Stage to) {
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  buildPipeline(passes, target, from, to);
  return passes.run(module);
}

/// Compiles copies of a kernel in tile IR, and reads what they become.
static FailureOr<report::Report>
inspect(ModuleOp module, CompileOptions options, bool withUsage) {
  Target &target = options.target;
  report::Report report{target.name, target.gpu};
  // The simulator runs its GPU's code, and so gets its report.
  if (target.gpu)
    target = {target.gpu->name.str(), target.gpu};
  OwningOpRef<ModuleOp> lowered = module.clone();
  if (failed(lower(*lowered, target, Stage::Tile, Stage::Block)) ||
      (target.gpu && failed(report.readBlock(*lowered, [&](ModuleOp copy) {
         return lower(copy, target, Stage::Block, Stage::Thread);
       }))))
    return failure();
  report.scratchBytes = getCount(*lowered, attr::kScratchBytes);

  OwningOpRef<ModuleOp> simplified = module.clone();
  PassManager cleanUp(module.getContext());
  cleanUp.addPass(createSimplifyPass());
  cleanUp.addPass(createCSEPass());
  if (failed(cleanUp.run(*simplified)))
    return failure();
  report.readTile(*simplified);
  if (!withUsage)
    return report;

  if (failed(lower(*lowered, target, Stage::Block, Stage::Llvm)))
    return failure();
  Expected<report::Usage> usage = measure(*lowered, options);
  if (!usage)
    return emitError(UnknownLoc::get(module.getContext()),
                     llvm::toString(usage.takeError()));
  report.setUsage(std::move(*usage));
  return report;
}

static LogicalResult checkRequirements(ModuleOp module,
                                       const CompileOptions &options,
                                       ArrayRef<report::Requirement> required) {
  bool needsUsage = options.target.gpu &&
                    llvm::is_contained(required, report::Requirement::NoSpills);
  if (needsUsage && !canMeasure(options))
    return emitError((*module.getOps<func::FuncOp>().begin()).getLoc(),
                     "the kernel requires no_spills, which only ptxas can "
                     "check, and that is not on the PATH or in CUDA_HOME\n"
                     "'pip install nvidia-cuda-nvcc' provides it");
  FailureOr<report::Report> report = inspect(module, options, needsUsage);
  return failed(report) ? failure() : report->check(required);
}

FailureOr<std::string> heddle::emitKernel(ModuleOp module,
                                          const llvm::SourceMgr &sources,
                                          const CompileOptions &options,
                                          Configure configure) {
  Location nowhere = UnknownLoc::get(module.getContext());
  if (options.stage >= Stage::Svg)
    return emitError(module->getLoc())
           << "the stage '" << getName(options.stage)
           << "' needs a graph, whose module has 'attributes {"
           << graph::kVersionAttr << " = " << graph::kFormatVersion << "}'";
  if (!options.target.gpu &&
      (options.stage == Stage::Block || options.stage == Stage::Thread ||
       options.stage == Stage::Layouts))
    return emitError(nowhere, "only GPU targets have the stage '")
           << getName(options.stage) << "'";

  auto required = report::getRequirements(module);
  if (failed(required))
    return failure();
  // The stages that explain a kernel work even where it misses a requirement.
  if (options.stage == Stage::Report) {
    FailureOr<report::Report> report =
        inspect(module, options, canMeasure(options));
    if (failed(report))
      return failure();
    return report->print(sources);
  }
  if (options.stage == Stage::Layouts) {
    if (failed(lower(module, options.target, Stage::Tile, Stage::Block)))
      return failure();
    return report::listLayouts(module, sources);
  }
  if (options.stage >= Stage::Llvm && !required->empty() &&
      failed(checkRequirements(module, options, *required)))
    return failure();

  // The simulator's tests edit per-thread IR, and hand it back.
  bool isPerThread = options.acceptsThreadIr && options.target.isSimulated &&
                     options.stage > Stage::Thread &&
                     module->hasAttr(attr::kThreads);
  PassManager passes(module.getContext());
  passes.enableVerifier(options.verifiesEachPass);
  buildPipeline(passes, options.target,
                isPerThread ? Stage::Thread : Stage::Tile, options.stage);
  if (failed(configure(passes)) || failed(passes.run(module)))
    return failure();
  if (options.stage < Stage::Llvm)
    return printModule(module);
  Expected<std::string> output = generate(module, options);
  if (!output)
    return emitError(nowhere, llvm::toString(output.takeError()));
  return std::move(*output);
}
