//===- Backend.cpp - LLVM's code generators -------------------------------===//

#include "heddle/Target/Backend.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

using namespace llvm;
using namespace heddle;

/// Kernels arrive inlined, unrolled and vectorized, so a short list does what
/// -O3 would.
constexpr StringRef kPasses =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm,loop-rotate,licm),early-cse<memssa>,"
    "instcombine<no-verify-fixpoint>,adce,simplifycfg)";

/// Nothing is hoisted out of a GPU's loops: ptxas does that with an eye on the
/// registers, of which LLVM knows nothing there.
constexpr StringRef kPtxPasses =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop(loop-rotate),early-cse,instcombine<no-verify-fixpoint>,adce,"
    "simplifycfg)";

/// ROCm 5 to 7 all load this version of code object.
constexpr uint32_t kCodeObjectVersion = 500;

const Host &Host::get() {
  static const Host host = [] {
    StringMap<bool> has = sys::getHostCPUFeatures();
    SmallVector<std::string> features;
    for (const auto &[name, isPresent] : has)
      features.push_back(((isPresent ? "+" : "-") + name).str());
    sort(features);
    bool isWide = has.lookup("avx512f");
    unsigned narrowLanes = has.lookup("avx") ? 8 : 4;
    return Host{sys::getHostCPUName().str(), join(features, ","),
                isWide ? 16 : narrowLanes, isWide ? 32U : 16U,
                has.lookup("f16c")};
  }();
  return host;
}

static std::shared_ptr<TargetMachine> createMachine(const Triple &triple,
                                                    StringRef cpu,
                                                    StringRef features,
                                                    CodeGenOptLevel level) {
  [[maybe_unused]] static const bool initialized = [] {
    InitializeNativeTarget();
    InitializeNativeTargetAsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    return true;
  }();
  TargetOptions options;
  // Also marks each PTX operation as rounded, so that ptxas fuses none either.
  options.AllowFPOpFusion = FPOpFusion::Strict;
  std::string unused;
  return std::shared_ptr<TargetMachine>(
      TargetRegistry::lookupTarget(triple, unused)
          ->createTargetMachine(triple, cpu, features, options, Reloc::PIC_,
                                std::nullopt, level));
}

Backend Backend::forHost(bool optimize) {
  Backend backend;
  backend.machine = createMachine(
      Triple(sys::getProcessTriple()), Host::get().cpu, Host::get().features,
      optimize ? CodeGenOptLevel::Default : CodeGenOptLevel::None);
  backend.passes = optimize ? kPasses : StringRef("function(dce)");
  return backend;
}

Backend Backend::forPtx(StringRef chip, int64_t version) {
  Backend backend;
  backend.machine =
      createMachine(Triple("nvptx64-nvidia-cuda"), chip,
                    "+ptx" + std::to_string(version), CodeGenOptLevel::Default);
  backend.passes = kPtxPasses;
  return backend;
}

Backend Backend::forAmdgpu(StringRef chip) {
  Backend backend;
  backend.machine = createMachine(Triple("amdgcn-amd-amdhsa"), chip, "",
                                  CodeGenOptLevel::Default);
  backend.passes = kPasses;
  return backend;
}

/// Under AVX-512, LLVM 22 folds a truncation into a masked store. If it then
/// finds that the mask has one lane, it stores that element untruncated, over
/// its neighbours (llvm-project#179489). Empty assembly hides each mask.
static void hideStoreMasks(Function &function) {
  for (Instruction &instruction : instructions(function)) {
    auto *store = dyn_cast<IntrinsicInst>(&instruction);
    if (!store || store->getIntrinsicID() != Intrinsic::masked_store)
      continue;
    Use &mask = store->getArgOperandUse(2);
    IRBuilder<> b(store);
    Type *bits =
        b.getIntNTy(cast<FixedVectorType>(mask->getType())->getNumElements());
    Type *word = b.getInt64Ty();
    Value *hidden = b.CreateCall(
        InlineAsm::get(FunctionType::get(word, word, /*isVarArg=*/false), "",
                       "=r,0", /*hasSideEffects=*/false),
        b.CreateZExt(b.CreateBitCast(mask, bits), word));
    mask = b.CreateBitCast(b.CreateTrunc(hidden, bits), mask->getType());
  }
}

void Backend::optimize(Module &module) const {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  if (machine->getTargetTriple().isAMDGCN())
    module.setModuleFlag(Module::Error, "amdhsa_code_object_version",
                         kCodeObjectVersion);
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.setDoesNotThrow();
    // Most inline PTX must be reached by a whole warp at once, which MLIR has
    // no way to say.
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallInst>(&instruction);
          call && call->isInlineAsm())
        call->setConvergent();
  }

  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine.get());
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);
  ModulePassManager pipeline;
  cantFail(builder.parsePassPipeline(pipeline, passes));
  pipeline.run(module, modules);
  if (machine->getTargetFeatureString().contains("+avx512f"))
    for_each(module, hideStoreMasks);
}

namespace {
/// Skips some passes of a back end.
struct Gate : OptPassGate {
  explicit Gate(std::initializer_list<StringRef> skipped) : skipped(skipped) {}

  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef name, StringRef) const override {
    return !is_contained(skipped, name);
  }

  const SmallVector<StringRef, 4> skipped;
};
} // namespace

Expected<std::string> Backend::emit(Module &module, bool asObject) const {
  SmallString<0> code;
  raw_svector_ostream stream(code);
  legacy::PassManager pipeline;
  if (machine->addPassesToEmitFile(pipeline, stream, nullptr,
                                   asObject ? CodeGenFileType::ObjectFile
                                            : CodeGenFileType::AssemblyFile))
    return createStringError("LLVM cannot write this kind of file");
  // The first hoists. The others search pointer arithmetic for vectors and
  // strides: kernels have none left to find, and the search is quadratic.
  static Gate ptx{"early-machinelicm", "load-store-vectorizer",
                  "nary-reassociate", "slsr"};
  // In LLVM 22 it extends the sign of a shifted i16 to 32 bits.
  static Gate amdgpu{"si-peephole-sdwa"};
  if (machine->getTargetTriple().isNVPTX())
    module.getContext().setOptPassGate(ptx);
  if (machine->getTargetTriple().isAMDGCN())
    module.getContext().setOptPassGate(amdgpu);
  // Without a handler, LLVM would end the process at an error.
  std::string errors;
  module.getContext().setDiagnosticHandlerCallBack(
      [](const DiagnosticInfo *info, void *errors) {
        raw_string_ostream stream(*static_cast<std::string *>(errors));
        DiagnosticPrinterRawOStream printer(stream);
        if (info->getSeverity() == DS_Error)
          info->print(printer);
      },
      &errors);
  pipeline.run(module);
  if (!errors.empty())
    return createStringError("LLVM cannot compile the kernel: " + errors);
  return std::string(code);
}
