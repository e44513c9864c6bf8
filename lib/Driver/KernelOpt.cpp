//===- KernelOpt.cpp - The command line -----------------------------------===//

#include "heddle-c/Compiler.h"
#include "heddle/Driver/Compiler.h"
#include "heddle/Target/Passes.h"
#include "heddle/Transforms/Coll/Passes.h"
#include "heddle/Transforms/Graph/Passes.h"
#include "heddle/Transforms/Passes.h"
#include "heddle/Transforms/Plan/Passes.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Support/Timing.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace heddle;
namespace cl = llvm::cl;

constexpr StringLiteral kOverview =
    "Heddle's compiler for kernels in tile IR, and for graphs.\n\n"
    "  With --target, --emit or --report it compiles one of them:\n"
    "    kernel-opt kernel.mlir --target=sm_90 --emit=asm -o kernel.ptx\n"
    "    kernel-opt graph.mlir --target=sm_90 --emit=bundle -o model.heddle\n"
    "  Otherwise it runs the passes that are named, as mlir-opt does. Single\n"
    "  passes, and the IR between them, may change in any release.\n";

namespace {
struct Flags {
  cl::OptionCategory category{"Compiling a kernel or a graph"};
  cl::opt<std::string> input{cl::Positional, cl::init("-"),
                             cl::desc("<file, or - for standard input>")};
  cl::opt<std::string> output{"o", cl::init("-"), cl::value_desc("file"),
                              cl::desc("Where to write"), cl::cat(category)};
  std::string targets =
      "cpu (the default); " +
      llvm::join(llvm::map_range(Gpu::getAll(), std::mem_fn(&Gpu::name)),
                 ", ") +
      "; or sim: before one of those";
  cl::opt<std::string> target{"target", cl::init("cpu"), cl::value_desc("name"),
                              cl::desc(targets), cl::cat(category)};
  cl::opt<std::string> emit{
      "emit", cl::init("asm"), cl::value_desc("stage"),
      cl::desc(
          "tile, block, thread, llvm, asm (the default), binary, report, "
          "image or layouts; or svg, which draws the layout that is the input. "
          "For a graph: graph, plan, kernels, bundle, report, summary or svg"),
      cl::cat(category)};
  cl::opt<bool> report{"report", cl::desc("Short for --emit=report"),
                       cl::cat(category)};
  cl::opt<bool> unfused{"unfused",
                        cl::desc("Give each op of a graph its own launch"),
                        cl::cat(category)};
  cl::opt<std::string> ptxas{"ptxas", cl::value_desc("path"),
                             cl::desc("The assembler that makes a cubin"),
                             cl::cat(category)};
};
} // namespace

static LogicalResult fail(const Twine &message) {
  llvm::WithColor::error(llvm::errs(), "kernel-opt") << message << "\n";
  return failure();
}

static FailureOr<std::string> compileInput(const Flags &flags,
                                           llvm::SourceMgr &sources,
                                           MLIRContext &context) {
  llvm::Expected<Target> target = Target::parse(flags.target);
  if (!target)
    return fail(llvm::toString(target.takeError()));
  if (flags.report && flags.emit.getNumOccurrences())
    return fail("give --report or --emit, not both");
  llvm::Expected<Stage> stage =
      flags.report ? Stage::Report : parseStage(flags.emit);
  if (!stage)
    return fail(llvm::toString(stage.takeError()));
  auto configure = [](PassManager &passes) {
    // Passes named on the command line run last, on what the stage has become.
    applyDefaultTimingPassManagerCLOptions(passes);
    return success(
        succeeded(applyPassManagerCLOptions(passes)) &&
        succeeded(MlirOptMainConfig::createFromCLOptions().setupPassPipeline(
            passes)));
  };
  return compile(sources, context,
                 {.target = *target,
                  .stage = *stage,
                  .ptxas = flags.ptxas,
                  .fuses = !flags.unfused},
                 configure);
}

static FailureOr<std::string> runPasses(llvm::SourceMgr &sources,
                                        DialectRegistry &registry) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (failed(MlirOptMain(stream,
                         llvm::MemoryBuffer::getMemBuffer(
                             *sources.getMemoryBuffer(sources.getMainFileID())),
                         registry, MlirOptMainConfig::createFromCLOptions())))
    return failure();
  return text;
}

static LogicalResult run(const Flags &flags, DialectRegistry &registry) {
  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> input =
      openInputFile(flags.input, &problem);
  if (!input)
    return fail(problem);
  // Some editors start a UTF-8 file with a byte order mark.
  StringRef text = input->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(text, input->getBufferIdentifier()),
      SMLoc());
  std::unique_ptr<MLIRContext> context = createContext();
  SourceMgrDiagnosticHandler diagnostics(sources, context.get());

  FailureOr<std::string> result = failure();
  if (flags.target.getNumOccurrences() || flags.emit.getNumOccurrences() ||
      flags.report)
    result = compileInput(flags, sources, *context);
  else if (succeeded(checkNesting(sources, *context)))
    result = runPasses(sources, registry);
  if (failed(result))
    return failure();
  // The output is opened only now, so a failure loses nothing. It is written in
  // place, as it may be a link, a pipe or a device.
  std::error_code error;
  llvm::raw_fd_ostream output(flags.output, error);
  if (!error) {
    output << *result;
    output.flush();
    error = output.error();
    output.clear_error();
  }
  return error ? fail("'" + flags.output + "': " + error.message()) : success();
}

int heddle::kernelOptMain(int argc, char **argv) {
  // LLVM's own hundreds of flags are left to --help-hidden.
  for (auto &[name, option] : cl::getRegisteredOptions())
    if (name != "help" && name != "help-hidden" && name != "version")
      option->setHiddenFlag(cl::Hidden);
  heddle::registerTransformsPasses();
  registerGraphPasses();
  registerCollPasses();
  registerPlanPasses();
  registerTargetPasses();
  registerCanonicalizerPass();
  registerCSEPass();
  DialectRegistry registry;
  registerDialects(registry);

  Flags flags;
  MlirOptMainConfig::registerCLOptions(registry);
  registerAsmPrinterCLOptions();
  registerMLIRContextCLOptions();
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();
  cl::SetVersionPrinter([](raw_ostream &stream) {
    stream << "kernel-opt " << heddleVersion()
           << " (LLVM " LLVM_VERSION_STRING ")\n";
  });
  cl::ParseCommandLineOptions(argc, argv, kOverview);
  return asMainReturnCode(run(flags, registry));
}
