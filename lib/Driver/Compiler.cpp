//===- Compiler.cpp - From IR to code -------------------------------------===//

#include "heddle/Driver/Compiler.h"

#include "Graph.h"
#include "Image.h"

#include "Block/Block.h"
#include "Coll/Coll.h"
#include "Plan/Plan.h"
#include "heddle/Report/Report.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Target/Backend.h"
#include "heddle/Target/Passes.h"
#include "heddle/Transforms/Passes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/ProgramStack.h"

using namespace mlir;
using namespace heddle;
using llvm::Expected;

constexpr StringRef kStageNames[] = {"tile",    "block",  "thread", "llvm",
                                     "asm",     "binary", "report", "image",
                                     "layouts", "svg",    "graph",  "plan",
                                     "kernels", "bundle", "summary"};

std::vector<Target> Target::getAll() {
  std::vector<Target> targets{{"cpu"}};
  for (const Gpu &gpu : Gpu::getAll()) {
    targets.push_back({gpu.name.str(), &gpu, /*isSimulated=*/false});
    targets.push_back({"sim:" + gpu.name.str(), &gpu, /*isSimulated=*/true});
  }
  return targets;
}

Expected<Target> Target::parse(StringRef name) {
  SmallVector<std::string> names;
  for (const Target &target : getAll()) {
    if (target.name == name)
      return target;
    names.push_back(target.name);
  }
  return llvm::createStringError("unknown target '" + name +
                                 "'; the targets are " +
                                 llvm::join(names, ", "));
}

StringRef heddle::getName(Stage stage) {
  return kStageNames[static_cast<int>(stage)];
}

Expected<Stage> heddle::parseStage(StringRef name) {
  const StringRef *found = llvm::find(kStageNames, name);
  if (found == std::end(kStageNames))
    return llvm::createStringError("unknown stage '" + name +
                                   "'; the stages are " +
                                   llvm::join(ArrayRef(kStageNames), ", "));
  return static_cast<Stage>(found - std::begin(kStageNames));
}

void heddle::registerDialects(DialectRegistry &registry) {
  registry.insert<layout::LayoutDialect, tile::TileDialect, block::BlockDialect,
                  simt::SimtDialect, ampere::AmpereDialect, cdna::CdnaDialect,
                  hopper::HopperDialect, graph::GraphDialect, coll::CollDialect,
                  plan::PlanDialect, arith::ArithDialect, func::FuncDialect,
                  math::MathDialect, scf::SCFDialect, ub::UBDialect,
                  LLVM::LLVMDialect, NVVM::NVVMDialect, ROCDL::ROCDLDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
}

std::string heddle::printModule(ModuleOp module, bool withLocations) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  AsmState state(module, OpPrintingFlags().enableDebugInfo(withLocations));
  module->print(stream, state);
  return text;
}

static Backend getBackend(const Target &target, ModuleOp module) {
  if (target.runsOnHost())
    return Backend::forHost(/*optimize=*/!target.isSimulated);
  return target.isAmd() ? Backend::forAmdgpu(target.gpu->chip)
                        : Backend::forPtx(target.gpu->chip,
                                          getCount(module, attr::kPtxVersion));
}

static Expected<std::string> getPtxas(const CompileOptions &options) {
  return options.ptxas.empty() ? findPtxas() : options.ptxas;
}

static Expected<Assembled> assemble(StringRef ptx,
                                    const CompileOptions &options) {
  Expected<std::string> ptxas = getPtxas(options);
  if (!ptxas)
    return ptxas.takeError();
  return runPtxas(*ptxas, options.target.gpu->chip, ptx);
}

/// The stages after `Thread`, from a module in the LLVM dialect.
static Expected<std::string> generate(ModuleOp module,
                                      const CompileOptions &options) {
  const Target &target = options.target;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> program =
      translateModuleToLLVMIR(module, context, "kernel");
  if (!program)
    return llvm::createStringError("cannot translate the kernel to LLVM IR");
  Backend backend = getBackend(target, module);
  backend.optimize(*program);
  if (options.stage == Stage::Llvm) {
    std::string text;
    llvm::raw_string_ostream(text) << *program;
    return text;
  }

  bool isPtx = !target.runsOnHost() && !target.isAmd();
  Expected<std::string> code =
      backend.emit(*program, !isPtx && options.stage != Stage::Asm);
  if (!code || options.stage == Stage::Asm)
    return code;
  if (!target.runsOnHost() && !isPtx && !(code = linkCodeObject(*code)))
    return code;
  if (options.stage == Stage::Image) {
    auto entry = llvm::find_if(*program, [](const llvm::Function &function) {
      return !function.isDeclaration() && function.hasExternalLinkage();
    });
    return buildImage(module, target.name, entry->getName(), *code);
  }
  if (!isPtx)
    return code;
  Expected<Assembled> assembled = assemble(*code, options);
  if (!assembled)
    return assembled.takeError();
  return assembled->cubin;
}

static LogicalResult lower(ModuleOp module, const Target &target, Stage from,
                           Stage to) {
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  buildPipeline(passes, target, from, to);
  return passes.run(module);
}

/// What register allocation makes of a module in the LLVM dialect. LLVM does
/// that for AMD's GPUs, and ptxas for NVIDIA's.
static Expected<report::Usage> measure(ModuleOp module,
                                       const CompileOptions &options) {
  Expected<std::string> code =
      generate(module, {options.target, Stage::Asm, ""});
  if (!code)
    return code.takeError();
  if (options.target.isAmd())
    return report::Usage::fromAmdgpuAssembly(*code);
  Expected<Assembled> assembled = assemble(*code, options);
  if (!assembled)
    return assembled.takeError();
  return report::Usage::fromPtxasLog(assembled->log);
}

static bool canMeasure(const CompileOptions &options) {
  return options.target.isAmd() ||
         (options.target.gpu && llvm::expectedToOptional(getPtxas(options)));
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

/// A layout's text is no module, so this tells the two apart before parsing.
static bool mentionsGraph(StringRef text) {
  return llvm::any_of(llvm::split(text, '\n'), [](StringRef line) {
    return line.split("//").first.contains(graph::kVersionAttr);
  });
}

static FailureOr<std::string>
compileOnThisStack(llvm::SourceMgr &sources, MLIRContext &context,
                   const CompileOptions &options,
                   function_ref<LogicalResult(PassManager &)> configure) {
  if (failed(checkNesting(sources, context)))
    return failure();
  StringRef text =
      sources.getMemoryBuffer(sources.getMainFileID())->getBuffer();
  if (options.stage == Stage::Svg && !mentionsGraph(text))
    return report::drawLayout(text, options.target.gpu, context);
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return failure();
  PassManager passes(&context);
  passes.enableVerifier(options.verifiesEachPass);
  if (module.get()->hasAttr(graph::kVersionAttr)) {
    uint64_t digest = digestGraph(*module);
    buildGraphPipeline(passes, options);
    if (failed(checkGraphStage(options.stage, context)) ||
        failed(configure(passes)) || failed(passes.run(*module)))
      return failure();
    return emitGraph(*module, digest, sources, options);
  }
  Location nowhere = UnknownLoc::get(&context);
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

  auto required = report::getRequirements(*module);
  if (failed(required))
    return failure();
  // The stages that explain a kernel work even where it misses a requirement.
  if (options.stage == Stage::Report) {
    FailureOr<report::Report> report =
        inspect(*module, options, canMeasure(options));
    if (failed(report))
      return failure();
    return report->print(sources);
  }
  if (options.stage == Stage::Layouts) {
    if (failed(lower(*module, options.target, Stage::Tile, Stage::Block)))
      return failure();
    return report::listLayouts(*module, sources);
  }
  if (options.stage >= Stage::Llvm && !required->empty() &&
      failed(checkRequirements(*module, options, *required)))
    return failure();

  // The simulator's tests edit per-thread IR, and hand it back.
  bool isPerThread = options.acceptsThreadIr && options.target.isSimulated &&
                     options.stage > Stage::Thread &&
                     module.get()->hasAttr(attr::kThreads);
  buildPipeline(passes, options.target,
                isPerThread ? Stage::Thread : Stage::Tile, options.stage);
  if (failed(configure(passes)) || failed(passes.run(*module)))
    return failure();
  if (options.stage < Stage::Llvm)
    return printModule(*module);
  Expected<std::string> output = generate(*module, options);
  if (!output)
    return emitError(nowhere, llvm::toString(output.takeError()));
  return std::move(*output);
}

FailureOr<std::string>
heddle::compile(llvm::SourceMgr &sources, MLIRContext &context,
                const CompileOptions &options,
                function_ref<LogicalResult(PassManager &)> configure) {
  // LLVM recurses along chains of values, and a caller's stack may be small.
  constexpr unsigned kStackBytes = 256 << 20;
  FailureOr<std::string> result = failure();
  llvm::runOnNewStack(kStackBytes, [&] {
    result = compileOnThisStack(sources, context, options, configure);
  });
  return result;
}
