//===- Compiler.cpp - From IR to code -------------------------------------===//

#include "heddle/Driver/Compiler.h"

#include "Graph.h"
#include "Kernel.h"

#include "Block/Block.h"
#include "Coll/Coll.h"
#include "Plan/Plan.h"
#include "heddle/Report/Report.h"
#include "heddle/Target/Passes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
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

std::unique_ptr<MLIRContext> heddle::createContext() {
  DialectRegistry registry;
  registerDialects(registry);
  auto context =
      std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  return context;
}

std::string heddle::printModule(ModuleOp module, bool withLocations) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  AsmState state(module, OpPrintingFlags().enableDebugInfo(withLocations));
  module->print(stream, state);
  return text;
}

/// A layout's text is no module, so this tells the two apart before parsing.
static bool mentionsGraph(StringRef text) {
  return llvm::any_of(llvm::split(text, '\n'), [](StringRef line) {
    return line.split("//").first.contains(graph::kVersionAttr);
  });
}

static FailureOr<std::string> compileOnThisStack(llvm::SourceMgr &sources,
                                                 MLIRContext &context,
                                                 const CompileOptions &options,
                                                 Configure configure) {
  if (failed(checkNesting(sources, context)))
    return failure();
  StringRef text =
      sources.getMemoryBuffer(sources.getMainFileID())->getBuffer();
  if (options.stage == Stage::Svg && !mentionsGraph(text))
    return report::drawLayout(text, options.target.gpu, context);
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return failure();
  if (module.get()->hasAttr(graph::kVersionAttr))
    return emitGraph(*module, sources, options, configure);
  return emitKernel(*module, sources, options, configure);
}

FailureOr<std::string> heddle::compile(llvm::SourceMgr &sources,
                                       MLIRContext &context,
                                       const CompileOptions &options,
                                       Configure configure) {
  // LLVM recurses along chains of values, and a caller's stack may be small.
  constexpr unsigned kStackBytes = 256 << 20;
  FailureOr<std::string> result = failure();
  llvm::runOnNewStack(kStackBytes, [&] {
    result = compileOnThisStack(sources, context, options, configure);
  });
  return result;
}
