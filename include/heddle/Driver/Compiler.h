//===- Compiler.h - From IR to code -----------------------------*- C++ -*-===//

#ifndef HEDDLE_DRIVER_COMPILER_H
#define HEDDLE_DRIVER_COMPILER_H

#include "heddle/Target/Gpu.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/SourceMgr.h"

namespace heddle {

/// Where a kernel runs: the CPU, a GPU, or the simulator of one.
struct Target {
  std::string name;
  const Gpu *gpu = nullptr;
  bool isSimulated = false;

  static std::vector<Target> getAll();
  static llvm::Expected<Target> parse(llvm::StringRef name);

  bool runsOnHost() const { return !gpu || isSimulated; }
  bool isAmd() const { return gpu && gpu->family == Family::Cdna; }
};

/// How far a compile goes. heddle-c/Compiler.h describes each.
enum class Stage : uint8_t {
  Tile,
  Block,
  Thread,
  Llvm,
  Asm,
  Binary,
  Report,
  Image,
  Layouts,
  Svg,
  Graph,
  Plan,
  Kernels,
  Bundle,
  Summary
};

llvm::StringRef getName(Stage stage);
llvm::Expected<Stage> parseStage(llvm::StringRef name);

/// Keeps the images of a graph's kernels from one compile to the next. Several
/// threads call it at once.
struct KernelCache {
  std::function<std::optional<std::string>(llvm::StringRef key)> read;
  std::function<void(llvm::StringRef key, llvm::StringRef image)> write;
};

struct CompileOptions {
  Target target;
  Stage stage = Stage::Image;
  /// The path of ptxas; if empty, it is searched for.
  std::string ptxas;
  /// Per-thread IR is trusted as it is, so a user's file may not be that.
  bool acceptsThreadIr = false;
  bool verifiesEachPass = true;
  /// If false, each op of a graph that computes gets a launch of its own.
  bool fuses = true;
  const KernelCache *cache = nullptr;
};

void registerDialects(mlir::DialectRegistry &registry);

/// A context with those dialects and no threads, whose errors show no IR.
std::unique_ptr<mlir::MLIRContext> createContext();

std::string printModule(mlir::ModuleOp module, bool withLocations = true);

/// Adds the passes that take IR from one stage to a later one, up to `Llvm`.
void buildPipeline(mlir::OpPassManager &passes, const Target &target,
                   Stage from, Stage to);

/// Adds the passes that verify a graph, and for any later stage than `Graph`
/// those that make a plan of it.
void buildGraphPipeline(mlir::OpPassManager &passes,
                        const CompileOptions &options);

/// Refuses text whose brackets nest too deep for MLIR's recursive parser.
mlir::LogicalResult checkNesting(const llvm::SourceMgr &sources,
                                 mlir::MLIRContext &context);

/// May instrument the passes before they run, or add to them.
using Configure = llvm::function_ref<mlir::LogicalResult(mlir::PassManager &)>;

/// Parses and compiles a kernel or a graph. Errors go to the context's
/// diagnostics.
mlir::FailureOr<std::string> compile(llvm::SourceMgr &sources,
                                     mlir::MLIRContext &context,
                                     const CompileOptions &options,
                                     Configure configure);

/// Runs `kernel-opt`.
int kernelOptMain(int argc, char **argv);

} // namespace heddle

#endif // HEDDLE_DRIVER_COMPILER_H
