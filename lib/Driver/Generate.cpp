//===- Generate.cpp - From the LLVM dialect to code -----------------------===//

#include "Image.h"
#include "Kernel.h"

#include "heddle/Support/Kernel.h"
#include "heddle/Target/Backend.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace heddle;
using llvm::Expected;

static Backend getBackend(const Target &target, ModuleOp module) {
  if (target.runsOnHost())
    return Backend::forHost(/*optimize=*/!target.isSimulated);
  const Gpu &gpu = *target.gpu;
  if (target.isAmd())
    return Backend::forAmdgpu(gpu.chip);
  return Backend::forPtx(
      gpu.chip, std::max(gpu.ptxVersion, getCount(module, attr::kPtxVersion)));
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

Expected<std::string> heddle::generate(ModuleOp module,
                                       const CompileOptions &options) {
  const Target &target = options.target;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> program =
      translateModuleToLLVMIR(module, context, "kernel");
  if (!program)
    return llvm::createStringError("cannot translate the kernel to LLVM IR");
  Backend backend = getBackend(target, module);
  backend.optimize(*program);
  if (options.stage == Stage::Llvm)
    return llvm::to_string(*program);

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

Expected<report::Usage> heddle::measure(ModuleOp module,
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

bool heddle::canMeasure(const CompileOptions &options) {
  return options.target.isAmd() ||
         (options.target.gpu && llvm::expectedToOptional(getPtxas(options)));
}
